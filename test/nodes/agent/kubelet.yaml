# Every timer is left at its default.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
providerID: "$PROVIDER_ID"
registerWithTaints: [$TAINTS]
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
# Root may lack CAP_SYS_RESOURCE.
oomScoreAdj: 0
maxOpenFiles: 4096
# There is no registry to pull from again, and the host's free space is not the node's concern.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
localStorageCapacityIsolation: false
