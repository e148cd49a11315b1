package schema

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
)

func TestOptionsNameExistingFieldsAndActions(t *testing.T) {
	for _, operation := range Operations() {
		input := operation.Method.Input()
		names := []string{operation.GetSummaryField()}
		for _, filter := range append([]*api.RequestFilter{operation.GetConsole(), operation.GetMaintenance()}, operation.GetUnrecorded()...) {
			names = append(names, filter.GetWithField(), filter.GetWithoutField())
			for _, action := range filter.GetActions() {
				if !slices.ContainsFunc(ListFields(input), func(f Field) bool { return f.Name() == "action" && slices.Contains(f.Rules.GetChoices(), action) }) {
					t.Errorf("%s has no action %q", input.Name(), action)
				}
			}
		}
		for _, name := range names {
			if name != "" && input.Fields().ByName(protoreflect.Name(name)) == nil {
				t.Errorf("%s has no field %q", input.Name(), name)
			}
		}
	}
}

func TestRequestFilters(t *testing.T) {
	for _, test := range []struct {
		request  proto.Message
		expected [3]bool // AllowsConsole, IsMaintenance, IsUnrecorded
	}{
		{&api.WriteFileRequest{}, [3]bool{false, false, false}},
		{&api.WriteFileRequest{DryRun: true}, [3]bool{false, false, true}},
		{&api.ControlJobRequest{Action: "kill"}, [3]bool{true, true, false}},
		{&api.ControlJobRequest{Action: "wait"}, [3]bool{false, false, true}},
		{&api.ControlJobRequest{Action: "input"}, [3]bool{false, false, false}},
		{&api.ControlJobRequest{Action: "input", Quiet: true}, [3]bool{false, false, true}},
		{&api.StreamCommandRequest{JobId: "1"}, [3]bool{true, false, true}},
		{&api.StreamCommandRequest{Run: new(api.RunCommandRequest)}, [3]bool{false, false, false}},
		{&api.OpenWorkspaceRequest{}, [3]bool{true, true, false}},
		{&api.OpenWorkspaceRequest{Create: true}, [3]bool{false, true, false}},
	} {
		o := Of(test.request)
		if actual := [3]bool{o.AllowsConsole(test.request), o.IsMaintenance(test.request), o.IsUnrecorded(test.request)}; actual != test.expected {
			t.Errorf("%s{%v}: actual %v, expected %v", o.Name(), test.request, actual, test.expected)
		}
	}
}
