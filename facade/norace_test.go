//go:build !race

package facade_test

const raceDetector = false
