package cli

import "github.com/spf13/cobra"

func newDoctorCommand(*app) *cobra.Command { return &cobra.Command{Use: "doctor", Hidden: true} }
