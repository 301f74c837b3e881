package main

import (
	"fmt"
	"os"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/openapi"
)

type openAPICommand struct{ configFlag }

func (openAPICommand) Help() string {
	return "It is what a running façade serves at " + openapi.Path + ". No service is called.\n\n\tportico openapi --config portico.yaml > openapi.json"
}

func (o openAPICommand) Run() error {
	c, err := o.load()
	if err != nil {
		return err
	}
	if len(c.Endpoints) == 0 {
		return fmt.Errorf("%s has no endpoints to describe", o.Config)
	}
	_, err = os.Stdout.Write(openapi.Document(c))
	return err
}

type schemaCommand struct{}

func (schemaCommand) Help() string {
	return "An editor can then complete and check the keys. Save it, and name it in the config's first line:\n\n" +
		"\tportico schema > portico.schema.json\n" +
		"\t# yaml-language-server: $schema=portico.schema.json"
}

func (schemaCommand) Run() error {
	_, err := os.Stdout.Write(config.Schema())
	return err
}
