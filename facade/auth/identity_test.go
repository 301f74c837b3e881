package auth

import (
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

func TestScopesAreWordsOrAList(t *testing.T) {
	for payload, want := range map[string]bool{
		`{"scope": "openid  orders:read"}`:       true,
		`{"scope": ["openid", "orders:read"]}`:   true,
		`{"scp": "orders:read email"}`:           true,
		`{"scope": "a", "scp": ["orders:read"]}`: true,
		`{"scope": "orders:readonly orders"}`:    false,
		`{"scope": "Orders:Read"}`:               false,
		`{"scope": {"orders:read": false}}`:      false,
		`{}`:                                     false,
	} {
		identity := &Identity{}
		if identity.readClaims(payload, nil); identity.HasScope("orders:read") != want {
			t.Errorf("%s: want %t", payload, want)
		}
	}
}

func TestThePayloadKeepsItsTypesAndCarriesThePrefix(t *testing.T) {
	issuer := &config.Issuer{SubjectPrefix: "staff:", Claims: config.Ordered[string]{{Name: "sub", Value: "oid"}}}
	got := renameClaims(`{"sub": "pairwise", "oid": 9007199254740993, "admin": true}`, issuer)
	if want := `{"admin":true,"oid":9007199254740993,"sub":"staff:9007199254740993"}`; got != want {
		t.Errorf("the payload is %s, want %s", got, want)
	}
}
