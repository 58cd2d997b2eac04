// Package deploy holds the deployment files, and tests of their settings.
package deploy

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/tomcast/tomcast/internal/testutil"
)

// podSpec has the fields that the restricted Pod Security level constrains.
type podSpec struct {
	HostNetwork     bool `yaml:"hostNetwork"`
	HostPID         bool `yaml:"hostPID"`
	HostIPC         bool `yaml:"hostIPC"`
	SecurityContext struct {
		RunAsNonRoot   bool                  `yaml:"runAsNonRoot"`
		RunAsUser      int                   `yaml:"runAsUser"`
		SeccompProfile struct{ Type string } `yaml:"seccompProfile"`
	} `yaml:"securityContext"`
	Containers []struct {
		SecurityContext struct {
			Privileged               bool
			AllowPrivilegeEscalation *bool `yaml:"allowPrivilegeEscalation"`
			Capabilities             struct{ Add, Drop []string }
		} `yaml:"securityContext"`
	}
	Volumes []map[string]yaml.Node
}

func readPodSpecs(t *testing.T, path string) (specs []podSpec) {
	content, err := os.ReadFile(path)
	testutil.RequireNoError(t, err)
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var object struct {
			Kind string
			Spec struct {
				Pod      podSpec `yaml:",inline"`
				Template struct{ Spec podSpec }
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return specs
		}
		testutil.RequireNoError(t, err)
		switch object.Kind {
		case "Pod":
			specs = append(specs, object.Spec.Pod)
		case "StatefulSet":
			specs = append(specs, object.Spec.Template.Spec)
		}
	}
}

func TestKubernetes_PodsMeetRestrictedLevel(t *testing.T) {
	paths, err := filepath.Glob("*.yaml")
	testutil.RequireNoError(t, err)
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			specs := readPodSpecs(t, path)
			if len(specs) != 1 || len(specs[0].Containers) == 0 {
				t.Fatalf("expected one pod with containers, got %+v", specs)
			}
			pod := specs[0]
			testutil.AssertEqual(t, "use of a host namespace", pod.HostNetwork || pod.HostPID || pod.HostIPC, false)
			testutil.AssertEqual(t, "running as non-root", pod.SecurityContext.RunAsNonRoot && pod.SecurityContext.RunAsUser != 0, true)
			testutil.AssertEqual(t, "the seccomp profile", pod.SecurityContext.SeccompProfile.Type, "RuntimeDefault")
			for _, container := range pod.Containers {
				context := container.SecurityContext
				mayEscalate := context.Privileged || context.AllowPrivilegeEscalation == nil || *context.AllowPrivilegeEscalation
				testutil.AssertEqual(t, "privilege escalation", mayEscalate, false)
				testutil.AssertEqual(t, "the added and dropped capabilities", context.Capabilities, "{[] [ALL]}")
			}
			for _, volume := range pod.Volumes {
				for key := range volume {
					if !slices.Contains([]string{"name", "secret", "persistentVolumeClaim", "emptyDir"}, key) {
						t.Errorf("a volume has the type %s", key)
					}
				}
			}
		})
	}
}

func TestSystemd_RestartsUnlessItCannotHelp(t *testing.T) {
	content, err := os.ReadFile("tomcast.service")
	testutil.RequireNoError(t, err)
	lines := strings.Split(string(content), "\n")
	// Without GOTRACEBACK=crash, a panic would also exit with 2, and not be restarted.
	for _, expected := range []string{"Restart=always", "RestartPreventExitStatus=2 4", "Environment=GOTRACEBACK=crash"} {
		if !slices.Contains(lines, expected) {
			t.Errorf("the unit lacks %s", expected)
		}
	}
}
