package server

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"google.golang.org/grpc/credentials"

	"github.com/warmscaler/warmscaler/simulator/pki"
)

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	if err == nil {
		err = os.WriteFile(to, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestMutualTLSFollowsItsFiles(t *testing.T) {
	dir := t.TempDir()
	files := TLSFiles{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key"), ClientCA: filepath.Join(dir, "ca.crt")}
	install := func(a *pki.Authority) {
		identity := a.Issue("warmscaler")
		copyFile(t, identity.CertFile, files.Cert)
		copyFile(t, identity.KeyFile, files.Key)
		copyFile(t, a.File, files.ClientCA)
	}
	first, second := pki.NewAuthority(t), pki.NewAuthority(t)
	install(first)
	log, _ := test.NewNullLogger()
	config, err := files.Load(log)
	if err != nil {
		t.Fatal(err)
	}
	address := listen(t, newWorld(), (*Server).ServeProvider, Endpoint{TLS: config})
	expect := func(who string, client *tls.Config, accepted bool) {
		t.Helper()
		if _, err := tryCall(t, dial(t, address, credentials.NewTLS(client)), providerService+"NodeGroups"); (err == nil) != accepted {
			t.Errorf("%s: got %v, want accepted=%v", who, err, accepted)
		}
	}

	expect("a client of the authority", first.ClientConfig(first.Issue("client")), true)
	expect("a client with no certificate", first.ClientConfig(), false)
	expect("a client of another authority", first.ClientConfig(second.Issue("client")), false)

	copyFile(t, second.Issue("warmscaler").CertFile, files.Cert)
	expect("a client while the files are half replaced", first.ClientConfig(first.Issue("client")), true)

	install(second)
	expect("a client of the new authority", second.ClientConfig(second.Issue("client")), true)
	expect("a client of the old authority", second.ClientConfig(first.Issue("client")), false)
}

func TestUnusableFilesAreNamed(t *testing.T) {
	authority := pki.NewAuthority(t)
	a, b := authority.Issue("a"), authority.Issue("b")
	log, _ := test.NewNullLogger()
	for culprit, files := range map[string]TLSFiles{
		"missing.crt": {Cert: "missing.crt", Key: a.KeyFile},
		b.KeyFile:     {Cert: a.CertFile, Key: b.KeyFile},
		a.KeyFile:     {Cert: b.CertFile, Key: b.KeyFile, ClientCA: a.KeyFile},
	} {
		if _, err := files.Load(log); err == nil || !strings.Contains(err.Error(), culprit) {
			t.Errorf("%+v: got %v, want an error that names %s", files, err, culprit)
		}
	}
}
