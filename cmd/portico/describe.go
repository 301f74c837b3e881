package main

import (
	"fmt"
	"os"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/openapi"
	"github.com/portico-bff/portico/facade/recording"
)

type openAPICommand struct {
	configFlag
	Recordings string `help:"A folder that portico test has recorded. Its answers fill in the types that the config leaves open." placeholder:"DIR"`
}

func (openAPICommand) Help() string {
	return "It is what a running façade serves at " + openapi.Path + ". No service is called. " +
		"Each node whose type stays open is named on standard error, with the key to add.\n\n" +
		"\tportico openapi --config portico.yaml > openapi.json\n" +
		"\tportico openapi --config portico.yaml --recordings recordings > openapi.json"
}

func (o openAPICommand) Run() error {
	c, samples, err := o.read()
	if err != nil {
		return err
	}
	if len(c.Endpoints) == 0 {
		return fmt.Errorf("%s has no endpoints to describe", o.Config)
	}
	document, gaps := openapi.Describe(c, samples)
	for _, gap := range gaps {
		fmt.Fprintln(os.Stderr, gap)
	}
	_, err = os.Stdout.Write(document)
	return err
}

func (o openAPICommand) read() (*config.Config, apitype.Samples, error) {
	if o.Recordings == "" {
		c, err := o.load()
		return c, nil, err
	}
	suite, err := recording.Open(o.Config, o.Recordings)
	if err != nil {
		return nil, nil, err
	}
	samples, err := suite.Samples()
	return suite.Config, samples, err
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
