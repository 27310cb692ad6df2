// Command etcd is the lab's etcd. Packaged builds are often too old for the API server's watch cache.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
