# Portico under load: default settings, with addresses filled in by the rig.
listen: {{.Listen}}
admin:
  listen: {{.Admin}}
{{- with .CacheSize}}
cache:
  size: {{.}}
{{- end}}
{{- if or .SignIn .Accounts}}
auth:
  jwks: {{.JWKS}}
  issuer: {{.Issuer}}
  audience: {{.Audience}}
{{- end}}
notifications:
  kafka:
    brokers: ["{{.Broker}}"]
    topics: [{{.Topic}}]
upstreams:
  search: {url: "{{.Shop.Search.URL}}"}
  products: {url: "{{.Shop.Products.URL}}", notified: true}
  photos: {url: "{{.Shop.Photos.URL}}", notified: true}
{{- with .Accounts}}
  accounts: {url: "{{.}}", notified: true}
{{- end}}
{{- define "items"}}{follow: _links.products, optional: true, fields: {id: id, name: name, price: price, description: description, photo: {follow: _links.photo, optional: true, fields: {url: url, width: width}}}}{{end}}
endpoints:
  GET /v1/search:
    get: search:/search{?q,page,size}
    params: {variant: {}} # reaches no upstream, but makes another page of the same parts
    fields:
      total: total
      items: {{template "items"}}
  # Four search pages side by side: billions of distinct pages from the same parts.
  GET /v1/shelves/{a}/{b}/{c}/{d}:
    fields:
{{- range .Shelves}}
      {{.}}:
        get: search:/search?page={{printf "{%s}" .}}{&size}
        fields:
          items: {{template "items"}}
{{- end}}
  # The shop ignores the edition, but to a cache each one is another document.
  GET /v1/products/{id}:
    get: products:/products/{id}{?edition}
{{- if .Accounts}}
  GET /v1/personal:
    get: search:/search{?page}
    let:
      favourites: {get: "accounts:/users/{claims.sub}/favourites", at: ids}
    fields:
      total: total
      items:
        follow: _links.products
        optional: true
        fields:
          id: id
          name: name
          description: description
          price: &price {expr: "money(this.price, this.currency, 'en')"}
          in_stock: &in_stock {expr: this.stock > 0}
          favourite: {expr: this.id in favourites}
          photo: &photo {follow: _links.photo, optional: true, fields: {url: url, width: width}}
  GET /v1/computed:
    get: search:/search{?page}
    auth: none
    fields:
      items: {follow: _links.products, optional: true, fields: {id: id, name: name, description: description, price: *price, in_stock: *in_stock, photo: *photo}}
  GET /v1/copied:
    get: search:/search{?page}
    auth: none
    fields:
      items: {follow: _links.products, optional: true, fields: {id: id, name: name, description: description, price: price, in_stock: stock, photo: *photo}}
{{- end}}
