package kured

import (
	"path"
	"slices"
	"strings"
)

// mountOf finds the innermost mount that holds a file, and the file's path within it.
func (c *container) mountOf(file string) (mount *volumeMount, within string) {
	for i := range c.VolumeMounts {
		rest, inside := strings.CutPrefix(resolvedDirectory(file), resolvedDirectory(c.VolumeMounts[i].MountPath))
		if inside && (mount == nil || len(rest) < len(within)) {
			mount, within = &c.VolumeMounts[i], rest
		}
	}
	return mount, within
}

// resolvedDirectory ends a path in a slash, and follows the link from /var/run to /run in kured's image.
func resolvedDirectory(name string) string {
	name = strings.TrimSuffix(path.Join("/", name), "/") + "/"
	if rest, linked := strings.CutPrefix(name, "/var/run/"); linked {
		return "/run/" + rest
	}
	return name
}

// hostPathOf gives what a mount shows of the host, or "" if it is no fixed path there.
func (p *podSpec) hostPathOf(mount *volumeMount) string {
	i := slices.IndexFunc(p.Volumes, func(v volume) bool { return v.Name == mount.Name && v.HostPath.Path != "" })
	if i < 0 || mount.SubPathExpr != "" {
		return ""
	}
	return path.Join(p.Volumes[i].HostPath.Path, mount.SubPath)
}
