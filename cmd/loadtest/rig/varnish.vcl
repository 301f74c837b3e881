vcl 4.1;

backend origin { .host = "{{.Origin}}"; }

# Returning at once skips the built-in checks, which these requests do not need.
sub vcl_recv { return (hash); }

sub vcl_hash {
    hash_data(req.url);
    return (lookup);
}

sub vcl_backend_response {
    set beresp.ttl = 1d;
    set beresp.do_esi = bereq.url ~ "^/esi/(v1/search|products)";
    return (deliver);
}

sub vcl_deliver {
    unset resp.http.Via;
    unset resp.http.X-Varnish;
    return (deliver);
}
