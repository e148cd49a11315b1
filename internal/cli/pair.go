package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/schema"
	"belay/internal/state"
	"belay/internal/text"
)

func (c permissionCommands) newPairCommand() *cobra.Command {
	return newCommandGroup("pair", "Pair remote clients with this daemon, or request pairing with a remote daemon",
		c.newPairRequestCommand(),
		c.bind("list", new(api.ListPairingsRequest)).Command,
		c.bind("approve", new(api.ApprovePairingRequest)).Command,
		c.bind("revoke", new(api.RevokePairingRequest)).Command)
}

func (c permissionCommands) newPairRequestCommand() *cobra.Command {
	var name, kind string
	command := &cobra.Command{
		Use:   "request --server URL",
		Short: "Request a token from a remote daemon's owner",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options := c.conn.buildClientOptions(api.ViaCLI, "")
			if options.Server == "" {
				return usagef("name the daemon to pair with: --server URL")
			}
			options.Token, options.Header = "", http.Header{}
			addClientLabels(options.Header)
			for header, value := range map[string]string{api.HeaderClientName: name, api.HeaderClientKind: kind} {
				if value != "" {
					options.Header.Set(header, value)
				}
			}
			// Skipping verification is safe: the request has no secret and the response is not trusted. The owner delivers
			// the token, which pins the certificate, out of band.
			options.TLS = &tls.Config{InsecureSkipVerify: options.CACert == ""}
			daemon, err := client.New(options)
			if err != nil {
				return err
			}
			request := new(api.HealthRequest)
			outcome := schema.Call(command.Context(), daemon.RPC, request)
			id := outcome.Error.GetPairingId()
			switch {
			case id == "":
				return c.out.printOutcome(request, outcome)
			case c.out.json:
				return c.out.printOutcome(request, schema.NewOutcome(&api.Pairing{Id: id, State: "pending"}, nil))
			}
			fmt.Printf("Pending as %s. On the daemon's machine, its owner runs:\n\n  belay pair approve %[1]s --client NAME\n\n"+
				"Put the token that this prints in BELAY_TOKEN.\n", text.Escape(id))
			return nil
		},
	}
	command.Flags().StringVar(&name, "name", "", "client `name` shown to the owner; the hostname by default")
	command.Flags().StringVar(&kind, "kind", "", "the `kind` of client, such as a harness's name; cli by default")
	return command
}

// addClientLabels adds the headers by which the owner can identify this machine.
func addClientLabels(header http.Header) {
	header.Set(api.HeaderClientKind, "cli")
	if name, err := os.Hostname(); err == nil {
		header.Set(api.HeaderClientName, name)
	}
	interfaces, _ := net.Interfaces() // on error, the MAC label is omitted
	for _, device := range interfaces {
		if device.Flags&net.FlagUp != 0 && len(device.HardwareAddr) > 0 && header.Get(api.HeaderClientMAC) == "" {
			header.Set(api.HeaderClientMAC, device.HardwareAddr.String())
		}
	}
	// machine-id(5) says that the ID is confidential, so only a hash of it is sent.
	if id, _ := os.ReadFile("/etc/machine-id"); len(id) > 0 {
		header.Set(api.HeaderHardwareID, auth.HashToken("belay " + strings.TrimSpace(string(id)))[:16])
	}
}

func (c permissionCommands) newTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Print the owner's token, for clients that call this user's daemon over the network",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !c.conn.isLocal() {
				return usagef("the owner's token is not available with --server; `belay pair request` requests a client token")
			}
			configDirs, err := config.LocateDirs()
			if err != nil {
				return err
			}
			token, err := state.ReadToken(configDirs.State)
			if errors.Is(err, fs.ErrNotExist) { // the daemon creates it on first start
				if failure := c.conn.call(command.Context(), new(api.IdentityRequest)).Error; failure != nil {
					return failure
				}
				token, err = state.ReadToken(configDirs.State)
			}
			if err == nil {
				_, err = fmt.Println(token)
			}
			return err
		},
	}
	command.AddCommand(&cobra.Command{
		Use:   "new",
		Short: "Generate a client token and its token_sha256 line for the policy file",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			token := auth.NewToken("")
			_, err := fmt.Printf("%s\ntoken_sha256 = %q\n", token, auth.HashToken(token))
			return err
		},
	})
	return command
}
