# Unmoor's permissions. The chart renders its roles from this list, and `unmoor run` checks it at start-up.
#
#   when       The rule applies if one of these features is on. Without it, always.
#   namespace  A Role's namespace, where "own" is Unmoor's and "autoscaler" Cluster Autoscaler's. Without it, the ClusterRole.
#   optional   Granted, but Unmoor starts without it.
#   inDryRun   A dry run writes this too. Of the other rules, readOnly keeps only get, list and watch.

# The view.
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [namespaces, pods, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, volumeattachments], verbs: [list, watch]}

- {apiGroups: [""], resources: [events], verbs: [create, patch], optional: true, inDryRun: true}
- {when: [leaderElection], namespace: own, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create], optional: true, inDryRun: true}
- {when: [leaderElection], namespace: own, apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [unmoor], verbs: [get, update], inDryRun: true}

# Findings read these while a pod waits, and are less exact without them. Events also show a strip that a disk is being made.
- {apiGroups: [""], resources: [events], verbs: [list], optional: true}
- {apiGroups: [""], resources: [services], verbs: [list], optional: true}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list], optional: true}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list], optional: true}

# Repairs.
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
- {when: [strip, rewrite, release, placeholders], apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
- {apiGroups: [unmoor.io], resources: [volumerepairs], verbs: [get, list, watch, update, delete]}
- {when: [rewrite, release], apiGroups: [unmoor.io], resources: [volumerepairs], verbs: [create]}
- {when: [rewrite, release], apiGroups: [""], resources: [namespaces], verbs: [get]}
- {when: [rewrite, release], apiGroups: [""], resources: [persistentvolumes], verbs: [get, patch]}
- {when: [rewrite, release], apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
# Affinity is immutable, so RewriteAffinity deletes the PV object and creates it again.
- {when: [rewrite], apiGroups: [""], resources: [persistentvolumes], verbs: [create, delete]}
- {when: [release], apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, delete]}
# A volume that went with the Node that owned it is made again, to be kept.
- {when: [release], apiGroups: [""], resources: [persistentvolumes], verbs: [create]}
- {when: [release], apiGroups: [apps], resources: [statefulsets], verbs: [get]}
# After ReleaseClaim, a StatefulSet makes the new claim only once its waiting pod changes.
- {when: [release], apiGroups: [""], resources: [pods], verbs: [get]}
- {when: [release], apiGroups: [""], resources: [pods/eviction], verbs: [create]}

# What is known of each node. A Lease in a deleted Node's name asks its kubelet whether it runs.
- {apiGroups: [unmoor.io], resources: [nodeoutages], verbs: [list, watch, create, patch, delete], inDryRun: true}
- {namespace: kube-node-lease, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch]}

# Failover.
- {when: [detach], apiGroups: [""], resources: [pods], verbs: [delete]}
- {when: [detach], apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [delete]}

# The webhook's probe, which is a dry-run request.
- {when: [webhook], namespace: own, apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create], optional: true}

# The webhook's certificate.
- {when: [selfCertificate, certManager, certFiles], apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [unmoor], verbs: [get]}
- {when: [selfCertificate], apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [unmoor], verbs: [patch], inDryRun: true}
- {when: [certFiles], apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [unmoor], verbs: [patch], optional: true}
# Created by server-side apply, which resourceNames can limit.
- {when: [selfCertificate], namespace: own, apiGroups: [""], resources: [secrets], resourceNames: [unmoor-webhook-tls], verbs: [get, create, update, patch], inDryRun: true}
- {when: [certManager], namespace: own, apiGroups: [""], resources: [secrets], resourceNames: [unmoor-webhook-issued], verbs: [get]}
- {when: [certManager], namespace: own, apiGroups: [cert-manager.io], resources: [certificates], resourceNames: [unmoor-webhook], verbs: [create, patch], inDryRun: true}
- {when: [ownIssuer], namespace: own, apiGroups: [cert-manager.io], resources: [issuers], resourceNames: [unmoor-webhook], verbs: [create, patch], inDryRun: true}

# Asking the cluster's own autoscaler, which answers in Events. The PriorityClass owns the placeholders.
- {when: [delegate], apiGroups: [""], resources: [events], verbs: [list]}
- {when: [delegate], apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
- {when: [placeholders], namespace: own, apiGroups: [""], resources: [pods], verbs: [create, delete]}
- {when: [placeholders], apiGroups: [scheduling.k8s.io], resources: [priorityclasses], resourceNames: [unmoor-placeholder], verbs: [get]}

# The scaler.
- {when: [scaler], apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
- {when: [scaler], apiGroups: [storage.k8s.io], resources: [csinodes, csidrivers, csistoragecapacities], verbs: [list, watch]}
- {when: [scaler], apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
- {when: [scaler], apiGroups: [unmoor.io], resources: [scalingpools], verbs: [get, list, watch, create, delete], inDryRun: true}
- {when: [scaler], apiGroups: [unmoor.io], resources: [scalingpools/status], verbs: [update], inDryRun: true}
- {when: [scaler], namespace: autoscaler, apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-priority-expander], verbs: [list, watch]}
# Other autoscalers say in Events which pods they have taken on.
- {when: [companion], apiGroups: [""], resources: [events], verbs: [list]}
# To leave alone the pools of a live Cluster Autoscaler.
- {when: [standalone], namespace: autoscaler, apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
# For taints.
- {when: [standalone, fencing], apiGroups: [""], resources: [nodes], verbs: [patch]}
- {when: [scaleDown], apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {when: [scaleDown], apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
