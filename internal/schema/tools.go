package schema

import (
	"slices"
	"strings"

	"belay/api"
)

// ListTools returns the operations that a model may be offered.
func ListTools() []*Operation { return ListAllowed(nil) }

// ListAllowed returns the tools that exist under the setting allowed_tools.
func ListAllowed(setting []string) []*Operation {
	return slices.DeleteFunc(slices.Clone(Operations()), func(o *Operation) bool { return !o.IsAllowedBy(setting) })
}

// ListScriptable returns the tools that a script can call under the setting allowed_tools.
func ListScriptable(setting []string) []*Operation {
	return slices.DeleteFunc(slices.Clone(Operations()), func(o *Operation) bool {
		return o.GetTool() == "run_code" || !o.IsAllowedBy(setting)
	})
}

// IsAllowedBy reports whether the operation is a tool under the setting allowed_tools, which is nil
// if unset. result is always allowed, so a truncated response can be paged.
func (o *Operation) IsAllowedBy(setting []string) bool {
	return o.GetTool() != "" && (setting == nil || o.GetTool() == "result" || slices.Contains(setting, o.GetTool()))
}

// SelectOperations returns the tools with the given names. The error lists the valid names.
func SelectOperations(tools []*Operation, names ...string) ([]*Operation, error) {
	all := ListNames(tools)
	picked := make([]*Operation, len(names))
	for i, name := range names {
		index := slices.Index(all, name)
		if index < 0 {
			return nil, api.Errorf(api.InvalidArgument, "there is no tool %.40q; the tools are %s", name, strings.Join(all, ", ")).
				Next("Use one of those names.")
		}
		picked[i] = tools[index]
	}
	return picked, nil
}

// ListNames returns the names of tools.
func ListNames(tools []*Operation) []string {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.GetTool()
	}
	return names
}
