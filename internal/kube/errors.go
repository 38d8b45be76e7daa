package kube

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsDenial covers the codes with which webhooks and admission policies refuse.
func IsDenial(err error) bool {
	return apierrors.IsForbidden(err) && !IsUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// IsUnauthorized tells missing permissions from an admission webhook's 403. The
// API server gives both the same code and reason; only its wording differs.
func IsUnauthorized(err error) bool {
	if apierrors.IsUnauthorized(err) {
		return true
	}
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " is forbidden: User ")
}
