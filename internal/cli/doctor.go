package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/config"
	"belay/internal/doctor"
	"belay/internal/sandbox"
	"belay/internal/text"
)

func (c daemonCommands) newDoctorCommand() *cobra.Command {
	var profile bool
	command := &cobra.Command{
		Use:   "doctor [CLIENT]",
		Short: "Check the settings and the policy, and test each restriction of the sandbox on this machine",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && findAgentClient(args[0]) == nil {
				return usagef("CLIENT is %q, expected one of %s", args[0], listAgentNames())
			}
			if profile {
				return printAppArmorProfile()
			}
			configDirs, err := config.LocateDirs()
			if err != nil {
				return err
			}
			report := doctor.Diagnose(configDirs)
			if server := c.conn.buildClientOptions(api.ViaCLI, "").Server; server != "" {
				report.Add(doctor.StatusNote, "these checks cover only this machine; to check %s, run belay doctor there", server)
			}
			if len(args) > 0 {
				agentCommands(c).diagnoseAgent(command.Context(), findAgentClient(args[0]), report)
			}
			return printDiagnosis(report, c.out.json)
		},
	}
	command.Flags().BoolVar(&profile, "apparmor", false, "print the AppArmor profile that allows this binary user namespaces")
	return command
}

func printAppArmorProfile() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	profile, err := sandbox.AppArmorProfile(binary)
	fmt.Print(profile)
	return err
}

func printDiagnosis(report *doctor.Report, asJSON bool) error {
	if asJSON {
		if err := json.NewEncoder(os.Stdout).Encode(map[string]any{"status": api.StatusCompleted, "data": report}); err != nil {
			return err
		}
	} else {
		for _, f := range report.Findings {
			fmt.Printf("%-7s%s\n", strings.Replace(f.Status, doctor.StatusFailed, "FAILED", 1), text.Escape(f.Text))
		}
	}
	if report.Failed() {
		return exitFailure
	}
	return nil
}
