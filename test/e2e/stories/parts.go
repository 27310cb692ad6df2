package stories

// Part is one way to install Unmoor, with the stories that need it.
type Part struct {
	Name string
	// Title says in one line what is installed.
	Title string
	// Stories are filed by cloud.
	Stories map[string][]Story

	// values are the chart's, and flags Unmoor's.
	values, flags []string
	needsCloud    bool
}

// Parts go from the install that most users run to the one that asks the most of them.
var Parts = []Part{
	{
		Name:    "default",
		Title:   "The default install: no scaler and no cloud credentials",
		Stories: map[string][]Story{"aws": {stoppedNode, staleClaim, pinnedNFS, lostLocal, lostBroker}, "azure": {attachedDisk, lostCache}},
	},
	{
		Name:    "delegate",
		Title:   "With --scaler=delegate, which asks your own autoscaler: still no cloud credentials",
		Stories: map[string][]Story{"azure": {emptyZone}},
		values:  []string{"scaler.mode=delegate"},
		flags:   []string{"--scaler=delegate", "--companion-delay=2s"},
	},
	{
		Name:       "scaler",
		Title:      "These need the full scaler, which takes the place of your autoscaler: --scaler=standalone",
		Stories:    map[string][]Story{"aws": {emptyPool, tenApart, stuckSpot}, "azure": {zrsJob, noSpot}},
		values:     []string{"scaler.mode=standalone"},
		flags:      []string{"--scaler=standalone", "--scan-interval=1s", "--cloud-read-lag=3s"},
		needsCloud: true,
	},
}
