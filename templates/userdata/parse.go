package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"strings"
)

const (
	// maxSize bounds all that one user data may unpack to.
	maxSize = 1 << 20
	// maxNesting bounds wrappers within wrappers: gzip, base64 and MIME.
	maxNesting = 12
)

var errTooLarge = errors.New("too large")

// reader gathers the parts of one user data.
type reader struct {
	Settings
	// room is how many more bytes may be unpacked. Below zero, all is refused.
	room int
	// expanded counts the bytes that scripts have expanded to.
	expanded int

	// nodeConfigs are merged once all are known, as nodeadm does.
	nodeConfigs []nodeConfig
	shell       *shell
}

const readerFailed = "A fault in warmscaler kept the user data from being read."

// Parse reads user data as AWS returns it, in base64. It never fails: what it
// cannot read, it names in [Settings.Unknown].
func Parse(encoded string) (s Settings) {
	// One group's user data must not end the process, whatever a parser makes of it.
	// The panic's value is dropped, since it may quote a secret.
	defer func() {
		if recover() != nil {
			s = Settings{}
			s.obscure(readerFailed)
		}
	}()
	r := &reader{room: maxSize}
	r.shell = newShell(r)
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil {
		r.obscure("The user data is not valid base64, so it was not read.")
		return r.Settings
	}
	r.read(data, 0)
	r.finish()
	if r.Form == "" && len(r.Unknown) == 0 && len(data) > 0 {
		r.leaveOut("No known way of starting the kubelet was found in the user data, so it adds no labels, taints or limits.")
	}
	if r.room < 0 {
		var refused Settings
		refused.obscure("The user data unpacks to more than 1 MiB, so it was not read.")
		return refused
	}
	return r.Settings
}

func (r *reader) finish() {
	r.shell.finish()
	if len(r.nodeConfigs) > 0 {
		r.applyNodeConfigs()
	}
}

var (
	mimeHeader     = regexp.MustCompile(`(?i)^(content-type|mime-version):`)
	powerShellTag  = regexp.MustCompile(`(?i)<powershell>`)
	nodeConfigKind = regexp.MustCompile(`kind["']?\s*:\s*["']?(?i:NodeConfig)`)
	tomlSettings   = regexp.MustCompile(`(?m)^\s*\[?\s*["']?settings["']?\s*[.\]=]`)
	kopsMarker     = regexp.MustCompile(`__EOF_KUBE_ENV|(?m)^InstanceGroupName:`)
)

// read takes in the whole user data, or one part of it. Parts are told apart
// by their content, as people often declare the wrong type.
func (r *reader) read(data []byte, depth int) {
	if depth > maxNesting {
		r.obscure("The user data is nested too deeply; the innermost parts were not read.")
		return
	}
	text, err := r.unpack(data)
	if err != nil {
		r.obscure("A compressed part of the user data is damaged, so it was not read.")
		return
	}
	switch {
	case text == "":
	case mimeHeader.MatchString(text):
		r.readMessage(text, depth)
	case kopsMarker.MatchString(text):
		r.Form = Kops
	case strings.HasPrefix(text, "#cloud-config"):
		r.readCloudConfig(text)
	case strings.HasPrefix(text, "#!"), strings.HasPrefix(text, "#cloud-boothook"):
		r.shell.runScript(text, nil)
	case strings.HasPrefix(text, "#include"):
		r.obscure("The user data includes more from a URL, which was not fetched.")
	case powerShellTag.MatchString(text):
		r.readPowerShell(text)
	case nodeConfigKind.MatchString(text):
		r.readNodeConfigs(text)
	case tomlSettings.MatchString(text):
		r.readBottlerocket(text)
	default:
		if inner, err := base64.StdEncoding.DecodeString(text); err == nil {
			r.read(inner, depth+1)
		} else {
			r.shell.runScript(text, nil)
		}
	}
}

// unpack returns data as text with plain line ends, decompressed if need be.
func (r *reader) unpack(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return "", err
		}
		data, err = io.ReadAll(io.LimitReader(unzipped, int64(r.room)+1))
		r.room -= len(data)
		if err != nil {
			return "", err
		}
	}
	if len(data) > maxSize {
		r.room = -1
	}
	if r.room < 0 {
		return "", errTooLarge
	}
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), nil
}

const brokenMIME = "The user data's MIME structure is broken; some parts may not have been read."

func (r *reader) readMessage(text string, depth int) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		r.obscure(brokenMIME)
		return
	}
	r.readBody(message.Header, message.Body, depth)
}

func (r *reader) readBody(header mail.Header, body io.Reader, depth int) {
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")) // Without a type, the content decides.
	if strings.HasPrefix(kind, "multipart/") && depth < maxNesting {
		r.readParts(multipart.NewReader(body, params["boundary"]), depth+1)
		return
	}
	if strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") {
		body = base64.NewDecoder(base64.StdEncoding, body)
	}
	// cloud-init forgives a missing last boundary, and people leave it out.
	data, err := io.ReadAll(body)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		r.obscure(brokenMIME)
		return
	}
	if kind == "text/cloud-config" && !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		data = append([]byte("#cloud-config\n"), data...)
	}
	r.read(data, depth+1)
}

func (r *reader) readParts(parts *multipart.Reader, depth int) {
	for count := 0; ; count++ {
		part, err := parts.NextPart()
		if err != nil {
			if count == 0 || !errors.Is(err, io.EOF) {
				r.obscure(brokenMIME)
			}
			return
		}
		r.readBody(mail.Header(part.Header), part, depth)
	}
}
