package typedkey_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tabled/tabled/format/typedkey"
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/log/memory"
	"github.com/tabled/tabled/table"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	id    = "123e4567-e89b-12d3-a456-426614174000"
	start = "0000018bcfe60440"
)

func TestFormats(t *testing.T) {
	for _, c := range []struct{ format, bytes, text, alike string }{
		{"int16", "fff9", "-7", "-07"},
		{"int32", "0000002a", "42", "+42"},
		{"INT64", "8000000000000000", "-9223372036854775808", ""},
		{"float", "3dcccccd", "0.1", ".10"},
		{"double", "4045000000000000", "42", "42.0"},
		{"double", "7ff8000000000000", "NaN", ""},
		{"uuid", hex.EncodeToString([]byte(id)), id, strings.ToUpper(id)},
		{"uuid-bytes", strings.ReplaceAll(id, "-", ""), id, ""},
		{"windowed", "612c" + start, "a~,,2023-11-14T22:14:00Z", "a~,,1700000040000"},
		{"windowed:int32", "0000002a" + start, "42,2023-11-14T22:14:00Z", "42,2023-11-14T23:14:00+01:00"},
		{"window-store:string", "61" + start + "00000000", "a,2023-11-14T22:14:00Z", "a,2023-11-14T22:14:00Z,0"},
		{"window-store", "61" + start + "00000003", "a,2023-11-14T22:14:00Z,3", ""},
		{"session", "610000018bcfe60441" + start, "a,2023-11-14T22:14:00Z,2023-11-14T22:14:00.001Z", ""},
	} {
		f, key := must(typedkey.ParseFormat(c.format)), string(must(hex.DecodeString(c.bytes)))
		if got, err := f.Text(key); got != c.text || err != nil {
			t.Errorf("%s: the text of %s is %q, %v; want %q", f, c.bytes, got, err, c.text)
		}
		for _, text := range []string{c.text, c.alike} {
			if got, err := f.Key(text); text != "" && (got != key || err != nil) {
				t.Errorf("%s: the key of %q is %x, %v; want %s", f, text, got, err, c.bytes)
			}
		}
	}
	for format, texts := range map[string][]string{
		"int32": {"", "2147483648", "1.5", " 1"}, "double": {"x"}, "uuid": {id[1:]},
		"windowed": {"a", "a,today", "a,-1", "~null,0", "a,2023-11-14T22:14:00.0001Z"}, "session": {"a,0"},
	} {
		for _, text := range texts {
			if key, err := must(typedkey.ParseFormat(format)).Key(text); err == nil {
				t.Errorf("%s takes %q for %x", format, text, key)
			}
		}
	}
	if _, err := typedkey.ParseFormat("integer"); err == nil {
		t.Error("an unknown name gives a format")
	}
}

func TestCompositeKeysComeBackAndPrefixesAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func() (text string) {
		for range random.IntN(3) {
			text += []string{"a", ",", "~", "null"}[random.IntN(4)]
		}
		return text
	}
	codec := typedkey.TripleOf(typedkey.String(), typedkey.Int32(), typedkey.PairOf(typedkey.String(), typedkey.String()).Codec)
	for range 5000 {
		first, second, last := word(), random.Int32N(12)-1, typedkey.Pair[string, string]{First: word(), Second: word()}
		key := codec.Of(first, second, last)
		if got, err := codec.Parse(key); err != nil || got.First != first || got.Second != second || got.Third != last {
			t.Fatalf("%q gives %+v, %v", key, got, err)
		}
		a, b := word(), random.Int32N(12)-1
		if strings.HasPrefix(key, codec.Prefix(a)) != (a == first) || strings.HasPrefix(key, codec.PairPrefix(a, b)) != (a == first && b == second) {
			t.Fatalf("the prefix of %q and %d is wrong about %q", a, b, key)
		}
	}
}

func TestKeysOfAnotherFormat(t *testing.T) {
	ctx, lg, ids := t.Context(), must(memory.New(log.CreateOptions{})), typedkey.Int32()
	defer lg.Close()
	writer := table.NewWriter(lg, table.String(), table.WriterOptions{AnyEncoding: true})
	must(writer.Put(ctx, typedkey.Int64().Key(42), "wide"))
	opts := table.Options{Mapping: ids.Format().Mapping()}
	if _, err := table.Open(ctx, lg, table.String(), opts); !errors.Is(err, table.ErrNoKeys) || !strings.Contains(err.Error(), "--key-format int64") {
		t.Errorf("with no key that fits: %v", err)
	}

	must(writer.Put(ctx, ids.Key(42), "Ann"))
	must(writer.Delete(ctx, "42")) // which is not that row's key
	mapped := must(table.Open(ctx, lg, table.String(), opts))
	defer mapped.Close()
	if got, _, err := mapped.Get(ids.Text().Key(42)); got != "Ann" || err != nil || mapped.Status().Unreadable != 1 {
		t.Errorf("got %q, %v and %+v", got, err, mapped.Status())
	}
	plain := must(table.Open(ctx, lg, table.String(), table.Options{}))
	defer plain.Close()
	var got []string
	for row, err := range typedkey.Scan(ctx, plain, ids, table.Range{}) {
		got = append(got, fmt.Sprint(row.Key, " ", row.Value, " ", errors.As(err, new(*table.KeyError))))
	}
	if want := "0 wide true; 42 Ann false"; strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func ExamplePairOf() {
	ctx, lg := context.Background(), must(memory.New(log.CreateOptions{}))
	defer lg.Close()
	lines := typedkey.PairOf(typedkey.String(), typedkey.Int32())
	must(table.NewWriter(lg, table.String(), table.WriterOptions{}).Patch(ctx, table.Patch[string]{Set: map[string]string{
		lines.Of("A-1", 1): "tea", lines.Of("A-1", 2): "milk", lines.Of("A-10", 1): "rice",
	}}))

	view := must(table.Open(ctx, lg, table.String(), table.Options{}))
	defer view.Close()
	for row, err := range typedkey.Scan(ctx, view, lines.Codec, table.Range{Prefix: lines.Prefix("A-1")}) {
		fmt.Println(row.Key.Second, row.Value, err)
	}
	// Output:
	// 1 tea <nil>
	// 2 milk <nil>
}
