package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/http/httpguts"

	"github.com/portico-bff/portico/internal/uri"
)

// Duration is written as 250ms, 2s or 1h.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil || d.Duration < 0 || d.Duration > 10*365*24*time.Hour {
		return fmt.Errorf("%q must be a duration with a unit, such as 250ms, 2s or 24h", text)
	}
	return nil
}

// Size is written as 512KiB, 256MiB or 1GB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	// The library drops commas, which would read 1,5GB as 15GB.
	if err != nil || bytes > math.MaxInt64/4 || slices.Contains(text, ',') {
		return fmt.Errorf("%q must be a size such as 256MiB or 1.5GB", text)
	}
	*s = Size(bytes)
	return nil
}

// Address is a host and a port.
type Address string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || slices.Contains(text, '/') {
		return fmt.Errorf("%q must be one host and port, such as 127.0.0.1:8080", text)
	}
	*a = Address(text)
	return nil
}

// Loopback reports whether only this machine can reach the address.
func (a Address) Loopback() bool {
	host, _, _ := net.SplitHostPort(string(a))
	return LoopbackHost(host)
}

// LoopbackHost reports whether host names this machine.
func LoopbackHost(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// Network is an IP address or a CIDR range.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) error {
	if ip, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(ip, ip.BitLen())
	} else if n.Prefix, err = netip.ParsePrefix(string(text)); err != nil {
		return fmt.Errorf("%q must be an address or a range, such as 10.0.0.0/8", text)
	}
	return nil
}

// BaseURL is an origin and an optional base path.
type BaseURL struct{ *url.URL }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *BaseURL) UnmarshalText(text []byte) (err error) {
	b.URL, err = uri.ParseBase(string(text))
	return err
}

// HeaderName is kept in canonical case.
type HeaderName string

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *HeaderName) UnmarshalText(text []byte) error {
	if !httpguts.ValidHeaderFieldName(string(text)) {
		return fmt.Errorf("%q must be one header name; write several as [Accept-Language, Authorization]", text)
	}
	*h = HeaderName(http.CanonicalHeaderKey(string(text)))
	return nil
}

// Strings converts a list of any string type.
func Strings[T ~string](values []T) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = string(value)
	}
	return out
}

// Template is an RFC 6570 template.
type Template struct{ *uri.Template }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Template) UnmarshalText(text []byte) (err error) {
	t.Template, err = uri.ParseTemplate(string(text))
	return err
}

// Place is written as upstream:/template. Only evicts may leave the upstream out.
type Place struct {
	Upstream string
	Template *uri.Template
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Place) UnmarshalText(text []byte) (err error) {
	template := string(text)
	if !strings.HasPrefix(template, "/") {
		p.Upstream, template, _ = strings.Cut(template, ":")
	}
	// Anything else after the colon could run on into the upstream's base path.
	opens := func(prefix string) bool { return strings.HasPrefix(template, prefix) }
	if !opens("/") && !opens("{/") && !opens("{?") || opens("//") {
		return fmt.Errorf("%q must be an upstream's name, a colon and a path, such as products:/products/{id}", text)
	}
	if uri.Climbs(template) {
		return errors.New("the path must not hold a . or .. segment")
	}
	p.Template, err = uri.ParseTemplate(template)
	return err
}

// AuthMode says whether an endpoint needs a token.
type AuthMode string

// The modes of auth.
const (
	AuthRequired AuthMode = "required"
	AuthOptional AuthMode = "optional"
	AuthNone     AuthMode = "none"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *AuthMode) UnmarshalText(text []byte) error {
	return choose(m, text, AuthRequired, AuthOptional, AuthNone)
}

// choose sets target to the option that text names, in any letter case.
func choose[T ~string](target *T, text []byte, options ...T) error {
	for _, option := range options {
		if strings.EqualFold(string(text), string(option)) {
			*target = option
			return nil
		}
	}
	return fmt.Errorf("%q is not known; %s", text, suggest(string(text), Strings(options)))
}
