package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// apicurioPath ends the URL of Apicurio's own API, or of its copy of Confluent's.
var apicurioPath = regexp.MustCompile(`/apis/(registry|ccompat)/v\d+$`)

// apicurioAPI returns the address of Apicurio's own API, if a registry's URL shows one.
// Only that resolves a global ID: the other API takes any number for a content ID.
func apicurioAPI(base string) string {
	switch m := apicurioPath.FindStringSubmatch(base); {
	case m == nil:
		return ""
	case m[1] == "ccompat":
		return strings.TrimSuffix(base, m[0]) + "/apis/registry/v2" // which Apicurio 3 has too
	}
	return base
}

type apicurioReference struct {
	Group    string `json:"groupId"`
	Artifact string `json:"artifactId"`
	Version  string `json:"version"`
	Name     string `json:"name"`
}

// addApicurio adds the schema whose text is at one address, and whose references are
// listed below another.
func (g *schemaFetch) addApicurio(ctx context.Context, name, address, textAddress string) error {
	text, err := g.get(ctx, textAddress, g.room)
	if err != nil {
		return err
	}
	g.room -= len(text)
	g.source.Type = cmp.Or(g.source.Type, typeOf(string(text)))
	var references []apicurioReference
	list, err := g.get(ctx, address+"/references", g.room)
	switch {
	case errors.Is(err, errUnknown): // before version 2.2.2 there are none
	case err != nil:
		return err
	case json.Unmarshal(list, &references) != nil:
		return fmt.Errorf("%s answered with something other than references; check the URL", g.base)
	}
	for _, ref := range references {
		address := g.apicurio + "/groups/" + url.PathEscape(cmp.Or(ref.Group, "default")) +
			"/artifacts/" + url.PathEscape(ref.Artifact) + "/versions/" + url.PathEscape(ref.Version)
		if isNew, err := g.visit(reference{Name: ref.Name, Subject: address}); err != nil {
			return err
		} else if !isNew {
			continue
		}
		textAddress := address
		if !strings.HasSuffix(g.apicurio, "/v2") {
			textAddress += "/content"
		}
		if err := g.addApicurio(ctx, ref.Name, address, textAddress); err != nil {
			return err
		}
	}
	g.source.Parts = append(g.source.Parts, part{Name: name, Text: string(text)})
	return nil
}

// typeOf tells a schema's type from its text.
func typeOf(text string) string {
	var object map[string]json.RawMessage
	if !json.Valid([]byte(text)) && !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return "PROTOBUF"
	} else if json.Unmarshal([]byte(text), &object) != nil {
		return "AVRO" // a name, a union, or JSON with a fault that compiling it names
	}
	switch kind := string(object["type"]); {
	case object["$schema"] != nil, kind == "", kind == `"object"`, kind == `"integer"`, kind == `"number"`:
		return "JSON"
	}
	return "AVRO"
}
