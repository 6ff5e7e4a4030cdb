// Package kubernetes checks the manifest against Kubernetes' own types, without a cluster.
package kubernetes

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// decode returns the manifest's object of one type. As in the API server's strict mode, any document's unknown,
// repeated or mistyped field is an error.
func decode[T runtime.Object](t *testing.T) (found T) {
	t.Helper()
	scheme := runtime.NewScheme()
	check(t, errors.Join(apps.AddToScheme(scheme), core.AddToScheme(scheme), policy.AddToScheme(scheme)))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	manifest, err := os.ReadFile("hsha.yaml")
	check(t, err)
	for document := range strings.SplitSeq(string(manifest), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		check(t, err)
		if wanted, ok := object.(T); ok {
			return wanted
		}
	}
	t.Fatalf("the manifest has no %T", found)
	return found
}

func TestEverySelectorFindsThePods(t *testing.T) {
	deployment := decode[*apps.Deployment](t).Spec
	for _, wanted := range []*meta.LabelSelector{
		deployment.Selector,
		deployment.Template.Spec.TopologySpreadConstraints[0].LabelSelector,
		{MatchLabels: decode[*core.Service](t).Spec.Selector},
		decode[*policy.PodDisruptionBudget](t).Spec.Selector,
	} {
		selector, err := meta.LabelSelectorAsSelector(wanted)
		check(t, err)
		if selector.Empty() || !selector.Matches(labels.Set(deployment.Template.Labels)) {
			t.Errorf("%q does not select the pods", selector)
		}
	}
}

func TestPortsAreThoseOfTheImage(t *testing.T) {
	container := decode[*apps.Deployment](t).Spec.Template.Spec.Containers[0]
	for _, use := range []struct {
		port intstr.IntOrString
		want int32
	}{
		{decode[*core.Service](t).Spec.Ports[0].TargetPort, 8888},
		{container.ReadinessProbe.HTTPGet.Port, 9090},
		{container.LivenessProbe.HTTPGet.Port, 9090},
	} {
		if !slices.Contains(container.Ports, core.ContainerPort{Name: use.port.StrVal, ContainerPort: use.want}) {
			t.Errorf("the container has no port %s at %d", use.port.StrVal, use.want)
		}
	}
}

func TestAPodHasTimeToDrain(t *testing.T) {
	pod := decode[*apps.Deployment](t).Spec.Template.Spec
	var needed time.Duration
	for _, arg := range pod.Containers[0].Args {
		if name, value, _ := strings.Cut(arg, "="); name == "-drain-delay" || name == "-grace" {
			duration, err := time.ParseDuration(value)
			check(t, err)
			needed += duration
		}
	}
	if given := time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second; needed == 0 || given <= needed {
		t.Errorf("a pod is killed after %v, and its stop takes up to %v", given, needed)
	}
}
