// Package agent_test tests what agent clients rely on, without a real client: the launcher's checks, the entry
// points and the recording of external edits. Package agents_test runs the clients.
package agent_test
