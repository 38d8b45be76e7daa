package main

import (
	"context"
	"regexp"
)

func (d *demo) forecast(ctx context.Context) {
	d.heading("2. Will it hurt? A forecast")
	forecast := d.show(ctx, "nodegate drain "+target+" --dry-run").Stdout
	says := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(forecast) }
	d.claim(says(`shop-.* None `), "shop will keep serving, although it has one replica and a budget that allows no eviction.")
	d.claim(says(`zigbee-.* Down `), "zigbee will be down until its node returns.")
	d.claim(len(d.cordoned(ctx)) == 0, "Nothing was changed.")
}
