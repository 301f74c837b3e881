package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/process"
)

// varnishLogMask turns off the per-request records of Varnish's memory log, as the others keep no access log.
const varnishLogMask = "-Begin,-End,-Link,-Timestamp,-ReqStart,-ReqMethod,-ReqURL,-ReqProtocol,-ReqHeader,-ReqUnset,-ReqAcct," +
	"-RespProtocol,-RespStatus,-RespReason,-RespHeader,-RespUnset,-VCL_call,-VCL_return,-VCL_use,-Hit,-Filters"

// Varnish starts Varnish in front of an origin.
func (r *Rig) Varnish(origin *Origin) (*Server, error) {
	return r.peer("varnishd", "varnish.vcl", origin, func(addr, config string) []string {
		return []string{
			"-F", "-j", "none", "-T", "none", "-n", filepath.Join(r.dir, "varnish"), "-a", addr, "-f", config, "-s", "malloc,256m",
			"-p", "thread_pools=1", "-p", "http_gzip_support=off", "-p", "vsl_mask=" + varnishLogMask,
			"-p", "feature=+esi_disable_xml_check", // ESI in JSON
		}
	})
}

// Nginx starts nginx as a caching proxy in front of an origin.
func (r *Rig) Nginx(origin *Origin) (*Server, error) {
	return r.peer("nginx", "nginx.conf", origin, func(_, config string) []string {
		return []string{"-p", r.dir, "-c", config, "-e", "stderr"}
	})
}

func (r *Rig) peer(program, configName string, origin *Origin, arguments func(addr, config string) []string) (*Server, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%w (on Debian: apt-get install varnish nginx-light, and put /usr/sbin on PATH)", err)
	}
	return r.listening(PagePath(0), func(addr string) ([]string, error) {
		config, err := r.writeConfig(configName, configValues{Listen: addr, Origin: origin.Addr})
		return append([]string{path}, arguments(addr, config)...), err
	})
}

// Bare starts this program's Bare server, with copies of the first pages of a running Portico.
func (r *Rig) Bare(portico *Server, backend *Backend, pages int) (*Server, error) {
	return r.listening(PagePath(0), func(addr string) ([]string, error) {
		self, err := os.Executable()
		return []string{
			self, "bare", "--listen", addr, "--source", portico.URL(""), "--pages", strconv.Itoa(pages),
			"--search", backend.Search.URL(), "--products", backend.Products.URL(), "--photos", backend.Photos.URL(),
		}, err
	})
}

// listening starts a server on a free address and waits until it serves path.
func (r *Rig) listening(path string, command func(addr string) ([]string, error)) (*Server, error) {
	addrs, err := process.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	words, err := command(addrs[0])
	if err != nil {
		return nil, err
	}
	server, err := r.start(addrs[0], words...)
	if err != nil {
		return nil, err
	}
	return server, server.WaitHTTP(server.URL(path))
}

// BFF starts this program again as the hand-written BFF.
func (r *Rig) BFF(backend *Backend, accounts string) (*Server, error) {
	return r.listening("/healthz", func(addr string) ([]string, error) {
		self, err := os.Executable()
		return []string{self, "bff", "--listen", addr, "--search", backend.Search.URL(), "--accounts", accounts, "--jwks", backend.Products.URL() + identity.JWKSPath}, err
	})
}
