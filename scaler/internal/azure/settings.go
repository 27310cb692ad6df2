package azure

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// settings come from the environment, under Cluster Autoscaler's names and the SDK's.
type settings struct {
	subscription, resourceGroup string
	cloud                       azcloud.Configuration
	// endpoint is that of Resource Manager.
	endpoint *url.URL
	// customAuthority is set for a token issuer that Microsoft's directory of issuers would not know.
	customAuthority bool
}

var knownClouds = map[string]azcloud.Configuration{
	"azurepubliccloud":       azcloud.AzurePublic,
	"azureusgovernmentcloud": azcloud.AzureGovernment,
	"azurechinacloud":        azcloud.AzureChina,
}

func firstEnv(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

func loadSettings() (settings, error) {
	s := settings{subscription: firstEnv("ARM_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID"), resourceGroup: firstEnv("ARM_RESOURCE_GROUP")}
	known, ok := knownClouds[strings.ToLower(cmp.Or(firstEnv("ARM_CLOUD"), "AzurePublicCloud"))]
	switch {
	case s.subscription == "":
		return settings{}, errors.New("no Azure subscription is set: set ARM_SUBSCRIPTION_ID")
	case !ok:
		return settings{}, fmt.Errorf("ARM_CLOUD=%s: want AzurePublicCloud, AzureUSGovernmentCloud or AzureChinaCloud", firstEnv("ARM_CLOUD"))
	}

	manager := known.Services[azcloud.ResourceManager]
	var err error
	if s.endpoint, err = httpsURL("AZURE_RESOURCE_MANAGER_ENDPOINT", manager.Endpoint); err != nil {
		return settings{}, err
	}
	authority, err := httpsURL("AZURE_AUTHORITY_HOST", known.ActiveDirectoryAuthorityHost)
	if err != nil {
		return settings{}, err
	}
	manager.Endpoint = s.endpoint.String()
	s.customAuthority = known.ActiveDirectoryAuthorityHost != "https://"+authority.Host+"/"
	s.cloud = azcloud.Configuration{
		ActiveDirectoryAuthorityHost: authority.String(),
		Services:                     map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: manager},
	}
	return s, nil
}

// checkScaling reports what only the scaler would miss.
func (s settings) checkScaling() error {
	if s.resourceGroup == "" {
		return errors.New("no Azure resource group is set: set ARM_RESOURCE_GROUP to the one that holds the scale sets")
	}
	if kind := firstEnv("ARM_VM_TYPE"); kind != "" && !strings.EqualFold(kind, "vmss") {
		return fmt.Errorf("ARM_VM_TYPE=%s: want vmss, since only scale sets are supported", kind)
	}
	return nil
}

func httpsURL(name, fallback string) (*url.URL, error) {
	value := cmp.Or(firstEnv(name), fallback)
	parsed, err := url.Parse(value)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return nil, fmt.Errorf("%s=%s: want an https URL", name, value)
	}
	return parsed, nil
}

func envSwitch(name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(firstEnv(name), "false"))
	if err != nil {
		return false, fmt.Errorf("%s=%s: want true or false", name, firstEnv(name))
	}
	return on, nil
}

// credential is the one that the environment asks for. The SDK's default chain could instead fall
// back to the node's own identity, and act with rights that nobody gave to Unmoor.
func (s settings) credential() (azcore.TokenCredential, error) {
	const workloadSwitch, managedSwitch = "ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "ARM_USE_MANAGED_IDENTITY_EXTENSION"
	workload, workloadErr := envSwitch(workloadSwitch)
	managed, managedErr := envSwitch(managedSwitch)
	if err := cmp.Or(workloadErr, managedErr); err != nil {
		return nil, err
	}
	switch {
	case workload && managed:
		return nil, fmt.Errorf("%s and %s are both true: want one of them", workloadSwitch, managedSwitch)
	case workload:
		return s.workloadIdentity()
	case managed:
		return s.managedIdentity()
	case firstEnv("ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET") != "":
		return s.servicePrincipal()
	case firstEnv("AZURE_FEDERATED_TOKEN_FILE") != "":
		return s.workloadIdentity()
	}
	return nil, fmt.Errorf("no Azure credentials are set: set up workload identity, or set %s=true or ARM_CLIENT_SECRET", managedSwitch)
}

func (s settings) workloadIdentity() (azcore.TokenCredential, error) {
	options := &azidentity.WorkloadIdentityCredentialOptions{
		ClientOptions:            azcore.ClientOptions{Cloud: s.cloud},
		DisableInstanceDiscovery: s.customAuthority,
		TenantID:                 firstEnv("AZURE_TENANT_ID", "ARM_TENANT_ID"),
		ClientID:                 firstEnv("AZURE_CLIENT_ID", "ARM_CLIENT_ID"),
		TokenFilePath:            firstEnv("AZURE_FEDERATED_TOKEN_FILE"),
	}
	if options.TenantID == "" || options.ClientID == "" || options.TokenFilePath == "" {
		return nil, errors.New("workload identity needs AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE: " +
			"label the pod azure.workload.identity/use=true and annotate its ServiceAccount with azure.workload.identity/client-id")
	}
	return azidentity.NewWorkloadIdentityCredential(options)
}

func (s settings) managedIdentity() (azcore.TokenCredential, error) {
	options := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: azcore.ClientOptions{Cloud: s.cloud}}
	if id := firstEnv("ARM_USER_ASSIGNED_IDENTITY_ID"); strings.HasPrefix(id, "/") {
		options.ID = azidentity.ResourceID(id)
	} else if id != "" {
		options.ID = azidentity.ClientID(id)
	}
	return azidentity.NewManagedIdentityCredential(options)
}

func (s settings) servicePrincipal() (azcore.TokenCredential, error) {
	tenant, client := firstEnv("ARM_TENANT_ID", "AZURE_TENANT_ID"), firstEnv("ARM_CLIENT_ID", "AZURE_CLIENT_ID")
	if tenant == "" || client == "" {
		return nil, errors.New("a service principal needs ARM_TENANT_ID and ARM_CLIENT_ID as well as its secret")
	}
	return azidentity.NewClientSecretCredential(tenant, client, firstEnv("ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET"), &azidentity.ClientSecretCredentialOptions{
		ClientOptions:            azcore.ClientOptions{Cloud: s.cloud},
		DisableInstanceDiscovery: s.customAuthority,
	})
}
