package runstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	_ "github.com/nodegate/nodegate/gates/cel" // A requirement is an expression.
	"github.com/nodegate/nodegate/internal/release"
)

// Needs tells whether a hop to the version waits for the requirement.
func Needs(version string, requirement *v1alpha1.Requirement) bool {
	return version != "" && release.Minor(version) >= release.Minor(requirement.Minor+".0")
}

// GateOf reads a requirement by the rules of a policy.
func GateOf(requirement *v1alpha1.Requirement) (*gates.Gate, error) {
	settings, err := json.Marshal(requirement.Objects)
	if err != nil {
		return nil, err
	}
	policy, err := gates.Parse(fmt.Appendf(nil, `{"gates": {"name": "requirement", "objects": %s}}`, settings))
	if problems, invalid := errors.AsType[gates.Problems](err); invalid {
		return nil, fmt.Errorf("requirement %s: %s: %s", requirement.Name, strings.TrimPrefix(problems[0].Path, "gates."), problems[0].Message)
	}
	if err != nil {
		return nil, fmt.Errorf("requirement %s: %w", requirement.Name, err)
	}
	return &policy.Gates[0], nil
}
