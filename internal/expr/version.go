package expr

import (
	"strings"

	"github.com/Masterminds/semver/v3"
)

const (
	versionSteps    = 50
	maxVersionBytes = 128
)

var (
	versions   memo[Value]
	notVersion = Failed(operationError("semver: the text is not a version such as 2.10.1"))
)

func version(v Value) Value {
	switch {
	case v.kind() == kindVersion:
		return v
	case v.kind() != kindString:
		return misuse
	case len(v.text) > maxVersionBytes:
		return notVersion
	}
	return versions.get(v.str(), "", func(text, _ string) Value {
		parsed, err := semver.NewVersion(strings.TrimSpace(text))
		if err != nil {
			return notVersion
		}
		return Value{form: &form{kind: kindVersion, version: parsed}, text: parsed.String()}
	})
}
