package notify

import "github.com/prometheus/client_golang/prometheus"

const (
	resultSent    = "sent"
	resultFailed  = "failed"
	resultDropped = "dropped"
)

var (
	deliveries = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "nodegate_notifications_total",
		Help: "Messages for each receiver that were sent, failed after every attempt, or were dropped from a full queue.",
	}, []string{"result"})
	secretValid = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "nodegate_notification_secret_valid",
		Help: "1 if the notification Secret has been read and every URL in it is valid.",
	})
)

func registerMetrics(registry prometheus.Registerer) error {
	// A series that appears at 1 shows no increase.
	for _, result := range []string{resultSent, resultFailed, resultDropped} {
		deliveries.WithLabelValues(result)
	}
	if err := registry.Register(deliveries); err != nil {
		return err
	}
	return registry.Register(secretValid)
}
