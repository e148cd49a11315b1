// Package agents_test runs the current release of each agent client under belay, against a scripted model. The
// build tag tools selects the scenarios for every client, and full the tests of each client's own features. They need
// npm the first time. AGENTS=claude,codex selects clients.
package agents_test
