package upstreams

import "log/slog"

type line = client

func newLine(o Options, logger *slog.Logger) *client { return newClient(o, logger) }
func (u *Upstream) resting(url string) bool          { return u.breakerOpen(url) }
func (u *Upstream) bars(url string) bool             { return u.breakerBlocks(url) }
func (u *Upstream) trippedFailure() *Failure         { return u.breakerFailure() }
