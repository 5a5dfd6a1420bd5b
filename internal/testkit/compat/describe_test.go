package compat

import (
	"fmt"
	"go/types"
	"strings"
)

// description gathers the facts of an API. A change that would break a program
// alters or removes a line, and any other only adds lines.
type description struct {
	facts []string
	seen  map[types.Object]bool
}

func describe(packages ...*types.Package) []string {
	d := &description{seen: map[types.Object]bool{}}
	for _, pkg := range packages {
		d.facts = append(d.facts, fmt.Sprintf("%s: package %s", shortPath(pkg), pkg.Name()))
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				d.object(object)
			}
		}
	}
	return d.facts
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func (d *description) add(o types.Object, format string, args ...any) {
	d.facts = append(d.facts, shortPath(o.Pkg())+": "+o.Name()+fmt.Sprintf(format, args...))
}

func (d *description) object(o types.Object) {
	if d.seen[o] {
		return
	}
	d.seen[o] = true
	switch o := o.(type) {
	case *types.Const:
		d.add(o, " const %s = %s", d.text(o, o.Type()), o.Val().ExactString())
	case *types.Var:
		d.add(o, " var %s", d.text(o, o.Type()))
	case *types.Func:
		d.add(o, " %s", d.text(o, o.Type()))
	case *types.TypeName:
		if alias, ok := o.Type().(*types.Alias); ok {
			d.add(o, " type%s = %s", d.typeParams(o, alias.TypeParams()), d.text(o, alias.Rhs()))
		} else {
			d.named(o, o.Type().(*types.Named))
		}
	}
}

func (d *description) named(o types.Object, t *types.Named) {
	params := d.typeParams(o, t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Interface:
		// All names share a line, since one more method breaks every implementation.
		var names []string
		for m := range u.Methods() {
			if names = append(names, m.Name()); m.Exported() {
				d.add(o, ".%s %s", m.Name(), d.text(o, m.Type()))
			}
		}
		if !u.IsMethodSet() {
			names = []string{d.text(o, u)}
		}
		d.add(o, " type%s interface { %s }", params, strings.Join(names, ", "))
		return
	case *types.Struct:
		d.add(o, " type%s struct", params)
		d.fields(o, u)
	default:
		d.add(o, " type%s %s", params, d.text(o, u))
	}
	ofValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if m := selection.Obj(); m.Exported() {
			receiver := "pointer"
			if ofValue.Lookup(m.Pkg(), m.Name()) != nil {
				receiver = "value"
			}
			d.add(o, ".%s %s, on a %s", m.Name(), d.text(o, m.Type()), receiver)
		}
	}
}

func (d *description) fields(o types.Object, s *types.Struct) {
	for i := range s.NumFields() {
		f, kind, tag := s.Field(i), "field", ""
		if f.Embedded() {
			kind = "embedded"
		}
		if s.Tag(i) != "" {
			tag = " `" + s.Tag(i) + "`"
		}
		if f.Exported() {
			d.add(o, ".%s %s %s%s", f.Name(), kind, d.text(o, f.Type()), tag)
			continue
		}
		inner := f.Type()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem()
		}
		if promoted, ok := inner.Underlying().(*types.Struct); ok && f.Embedded() {
			d.fields(o, promoted)
		}
	}
}

func (d *description) typeParams(o types.Object, list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var params []string
	for p := range list.TypeParams() {
		params = append(params, p.Obj().Name()+" "+d.text(o, p.Constraint()))
	}
	return "[" + strings.Join(params, ", ") + "]"
}

// text writes a type without the names of parameters. It also describes each
// type of ours that it meets, since a program can use those that it cannot name.
func (d *description) text(o types.Object, t types.Type) string {
	switch t := t.(type) {
	case *types.Pointer:
		return "*" + d.text(o, t.Elem())
	case *types.Slice:
		return "[]" + d.text(o, t.Elem())
	case *types.Map:
		return "map[" + d.text(o, t.Key()) + "]" + d.text(o, t.Elem())
	case *types.Signature:
		text := "func" + d.typeParams(o, t.TypeParams()) + "(" + d.tuple(o, t.Params(), t.Variadic()) + ")"
		switch results := d.tuple(o, t.Results(), false); t.Results().Len() {
		case 0:
			return text
		case 1:
			return text + " " + results
		default:
			return text + " (" + results + ")"
		}
	case *types.Named:
		d.reach(t.Obj())
		for argument := range t.TypeArgs().Types() {
			d.text(o, argument)
		}
	case *types.Alias:
		d.reach(t.Obj())
	}
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == o.Pkg() {
			return ""
		}
		return shortPath(pkg)
	})
}

func (d *description) reach(o *types.TypeName) {
	if o.Pkg() != nil && strings.HasPrefix(o.Pkg().Path(), module) {
		d.object(o)
	}
}

func (d *description) tuple(o types.Object, list *types.Tuple, variadic bool) string {
	var texts []string
	for v := range list.Variables() {
		texts = append(texts, d.text(o, v.Type()))
	}
	if last := len(texts) - 1; variadic {
		texts[last] = "..." + strings.TrimPrefix(texts[last], "[]")
	}
	return strings.Join(texts, ", ")
}
