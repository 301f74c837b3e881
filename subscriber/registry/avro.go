package registry

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/twmb/avro"
)

func avroToJSON(schema *avro.Schema, body []byte) ([]byte, error) {
	var value any
	// The decoder's error may quote the record, and so is not passed on to the log.
	if rest, err := schema.Decode(body, &value); err != nil || len(rest) > 0 {
		return nil, ErrNoSuchFormat
	}
	return json.Marshal(plain(value))
}

// plain replaces what encoding/json would spell wrongly, or not at all.
func plain(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = plain(member)
		}
	case []any:
		for i, element := range v {
			v[i] = plain(element)
		}
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return json.Number(v.FloatString(digits))
	case [16]byte:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	case time.Time:
		// As MongoDB writes it. Nothing says how a URL spells a time, so it must not pass for text.
		return map[string]int64{"$date": v.UnixMilli()}
	case float32:
		if plain(float64(v)) == nil {
			return nil
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	}
	return value
}
