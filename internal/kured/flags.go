package kured

type flagType int

const (
	text flagType = iota
	boolean
	// commaList adds to itself when repeated, and splits at commas.
	commaList
	// repeated adds to itself when repeated. kured reads no variable for it.
	repeated
)

// flag is one of kured's.
type flag struct {
	kind flagType
	// fallback is kured's default.
	fallback string
	// lost says what to do about a flag that is not carried over. It is empty
	// for one that is, or that concerns only kured's own process.
	lost string
}

const (
	useNotifications = "put a notification URL in the Secret that the chart's notifications.secretName names"
	ownWording       = "nodegate words its own notifications"
	ownReboot        = "the host and ssh executors reboot through systemd; for another way, use the job executor"
	useHooks         = "set labels from a hook of the schedule's template"
)

var flags = map[string]flag{
	"alert-filter-match-only": {kind: boolean},
	"alert-filter-regexp":     {},
	"alert-firing-only":       {kind: boolean},
	"blocking-pod-selector":   {kind: repeated},
	"concurrency":             {fallback: "1"},
	"drain-timeout":           {fallback: "0"},
	"end-time":                {fallback: "23:59:59"},
	"lock-release-delay":      {fallback: "0"},
	"period":                  {fallback: "1h"},
	"prometheus-url":          {},
	"reboot-days":             {kind: commaList, fallback: "su,mo,tu,we,th,fr,sa"},
	"reboot-delay":            {fallback: "0"},
	"reboot-sentinel":         {fallback: "/var/run/reboot-required"},
	"reboot-sentinel-command": {},
	"start-time":              {fallback: "0:00"},
	"time-zone":               {fallback: "UTC"},

	"ds-name": {}, "ds-namespace": {}, "lock-annotation": {}, "log-format": {},
	"metrics-host": {}, "metrics-port": {}, "node-id": {},

	"annotate-nodes":               {kind: boolean, lost: "nodegate status shows which node a run is rebooting"},
	"drain-delay":                  {fallback: "0", lost: "a run drains as soon as it has cordoned"},
	"drain-grace-period":           {fallback: "-1", lost: "a run gives each pod its own grace period"},
	"drain-pod-selector":           {lost: "a run drains all pods"},
	"force-reboot":                 {kind: boolean, lost: "a schedule never reboots a node whose drain failed. If you keep kured, the flag gets past no gate, but still reboots such a node undrained"},
	"lock-ttl":                     {fallback: "0", lost: "a slot ends by itself when its node is back or gone"},
	"message-template-drain":       {lost: ownWording},
	"message-template-reboot":      {lost: ownWording},
	"message-template-uncordon":    {lost: ownWording},
	"notify-url":                   {lost: useNotifications},
	"post-reboot-node-labels":      {kind: commaList, lost: useHooks},
	"pre-reboot-node-labels":       {kind: commaList, lost: useHooks},
	"prefer-no-schedule-taint":     {lost: "nodegate does not taint nodes that wait for a reboot"},
	"reboot-command":               {fallback: "/bin/systemctl reboot", lost: ownReboot},
	"reboot-method":                {fallback: "command", lost: ownReboot},
	"reboot-signal":                {fallback: "39", lost: ownReboot},
	"skip-wait-for-delete-timeout": {fallback: "0", lost: "a run waits for terminating pods until its drain times out"},
	"slack-channel":                {lost: useNotifications},
	"slack-hook-url":               {lost: useNotifications},
	"slack-username":               {fallback: "kured", lost: useNotifications},
}
