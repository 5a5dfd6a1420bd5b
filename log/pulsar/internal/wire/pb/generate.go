// Package pb holds the messages that are generated from the .proto files beside it.
//
// An entry's metadata is decoded for every record, so it also gets a decoder that
// copies nothing. To generate them again, install protoc, protoc-gen-go and
// protoc-gen-go-vtproto.
package pb

//go:generate protoc --go_out=. --go_opt=paths=source_relative pulsar_commands.proto pulsar_entry.proto
//go:generate protoc --go-vtproto_out=. --go-vtproto_opt=paths=source_relative,features=unmarshal_unsafe pulsar_entry.proto
