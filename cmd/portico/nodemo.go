//go:build nodemo

package main

// The image is built without the demo, whose issuer signs a token for anyone.
const demoExample = ""

type demoCommands struct{}
