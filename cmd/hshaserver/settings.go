package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

// An origin is where a setting's value came from. A later one overrules an earlier.
type origin int

const (
	fromDefault origin = iota
	fromEnvironment
	fromFlag
)

const serviceVariable = "HSHA_SERVICE"

// These say what the user wants in place of a server.
var (
	errVersion = errors.New("version requested")
	errCheck   = errors.New("check requested")
)

func variableOf(flagName string) string {
	return "HSHA_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

// read fills in the settings. It returns flag.ErrHelp, errVersion or errCheck if that is all the user wants.
func (s *settings) read(args []string, getenv func(string) string) error {
	check := s.flags.Bool("check", false, "")
	serviceName, err := s.readArguments(args)
	if errors.Is(err, flag.ErrHelp) {
		_ = s.choose(serviceName) // any other word gets the general help
	}
	if err != nil {
		return err
	}
	if serviceName != "" {
		err = s.choose(serviceName)
	} else if err = s.choose(cmp.Or(strings.TrimSpace(getenv(serviceVariable)), services[0].name)); err != nil {
		err = fmt.Errorf("%s: %w", serviceVariable, err)
	}
	if err != nil {
		return err
	}
	if err := s.readEnvironment(getenv); err != nil {
		return err
	}
	err = cmp.Or(s.checkSystem(), s.checkService(), s.checkModel(), s.checkTLS(), s.checkLimits())
	if err == nil && *check {
		return errCheck
	}
	return err
}

// readArguments takes flags, a service and a port in any order.
func (s *settings) readArguments(args []string) (serviceName string, err error) {
	version, help := s.flags.Bool("version", false, ""), s.flags.Bool("help", false, "")
	s.flags.BoolVar(help, "h", false, "")
	defer func() {
		if *help {
			err = flag.ErrHelp
		}
	}()
	for {
		if err := s.flags.Parse(args); err != nil {
			if strings.Contains(err.Error(), "not defined") {
				err = fmt.Errorf("%w; see 'hshaserver -help'", err)
			}
			return "", err
		}
		if s.flags.NArg() == 0 {
			break
		}
		switch word := s.flags.Arg(0); {
		case word == "help":
			*help = true
		case word == "version":
			*version = true
		case word != "" && strings.Trim(word, "0123456789") == "":
			if s.flags.Set("listen", ":"+word) != nil {
				return "", fmt.Errorf("port %s is out of range for -listen: the highest is 65535", word)
			}
		case strings.Contains(word, ":"):
			return "", fmt.Errorf("unexpected argument %q; an address goes after -listen", word)
		case serviceName == "" && word != "":
			serviceName = word
		default:
			return "", fmt.Errorf("unexpected argument %q; see 'hshaserver -help'", word)
		}
		args = s.flags.Args()[1:]
	}
	if *version {
		return "", errVersion
	}
	s.flags.Visit(func(f *flag.Flag) { s.origins[f.Name] = fromFlag })
	return serviceName, nil
}

func (s *settings) choose(name string) error {
	var names []string
	for _, candidate := range services {
		if strings.EqualFold(candidate.name, name) {
			s.service, s.open = candidate, s.openers[candidate.name]
			return nil
		}
		names = append(names, candidate.name)
	}
	return fmt.Errorf("unknown service %q: want %s", name, alternatives(names))
}

// readEnvironment passes over the variables of other services, which may share one environment file.
func (s *settings) readEnvironment(getenv func(string) string) error {
	for _, section := range s.sections {
		foreign := section.excludes(s.service.name)
		for _, name := range section.flags {
			text := strings.TrimSpace(getenv(variableOf(name)))
			switch given := s.origins[name] == fromFlag; {
			case given && foreign:
				return fmt.Errorf("-%s is a flag of 'hshaserver %s', not of %s",
					name, strings.Join(section.services, "|"), s.service.name)
			case given || foreign || text == "":
			default:
				if err := s.flags.Set(name, text); err != nil {
					return fmt.Errorf("invalid value %q in %s for flag -%s: %w", text, variableOf(name), name, err)
				}
				s.origins[name] = fromEnvironment
			}
		}
	}
	return nil
}

// strayVariables returns the names in an environment that look like settings and are none.
func (s *settings) strayVariables(environment []string) (stray []string) {
	known := []string{serviceVariable}
	for _, section := range s.sections {
		for _, name := range section.flags {
			known = append(known, variableOf(name))
		}
	}
	for _, entry := range environment {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(name), "HSHA_") && !slices.Contains(known, name) {
			stray = append(stray, name)
		}
	}
	return stray
}

// named is a flag as an error shows it: with its variable, if that is where the user has to look.
func (s *settings) named(flagName string) string {
	if s.origins[flagName] == fromEnvironment {
		return fmt.Sprintf("-%s (%s)", flagName, variableOf(flagName))
	}
	return "-" + flagName
}

func (s *settings) checkSystem() error {
	switch {
	case !s.linux && s.poller != hsha.Net:
		return fmt.Errorf("%s %s needs Linux; this system has only net", s.named("poller"), s.poller)
	case !s.linux && s.processes > 1:
		return fmt.Errorf("%s needs Linux; -reactors uses several cores in one process", s.named("processes"))
	case s.poller == hsha.Net && s.processes > 1:
		return fmt.Errorf("%s cannot run with %s net: a process that is full would keep a client from the others",
			s.named("processes"), s.named("poller"))
	}
	return nil
}

func (s *settings) checkService() error {
	if s.origins["listen"] != fromDefault && len(s.listen) == 0 {
		return fmt.Errorf("%s needs an address", s.named("listen"))
	}
	for _, address := range s.listen {
		if !s.service.takes(address.Kind) {
			return fmt.Errorf("%s: %s takes no %s: address", s.named("listen"), s.service.name, address.Kind)
		}
	}
	if s.processes > 1 && s.service.noProcesses != "" {
		return fmt.Errorf("%s cannot run with %s: %s", s.service.name, s.named("processes"), s.service.noProcesses)
	}
	if s.limits.MaxQueueWait > 0 && s.service.noQueueWait != "" {
		return fmt.Errorf("%s cannot run with %s: %s", s.service.name, s.named("max-queue-wait"), s.service.noQueueWait)
	}
	return nil
}

func (s service) takes(kind sockets.Kind) bool {
	return kind == sockets.Stream || slices.Contains(s.kinds, kind)
}

func (s *settings) checkModel() error {
	if s.inline && s.origins["workers"] > s.origins["inline"] {
		s.inline = false // the flag wins over the variable
	}
	switch {
	case !s.inline:
		return nil
	case s.origins["workers"] == s.origins["inline"]:
		return fmt.Errorf("%s runs without a pool, so it conflicts with %s", s.named("inline"), s.named("workers"))
	case s.service.noInline != "":
		return fmt.Errorf("%s cannot run with %s: %s", s.service.name, s.named("inline"), s.service.noInline)
	}
	return nil
}

func (s *settings) checkTLS() error {
	switch {
	case s.tls.Cert != "" && s.tls.Key == "":
		return fmt.Errorf("%s needs -tls-key", s.named("tls-cert"))
	case s.tls.Key != "" && s.tls.Cert == "":
		return fmt.Errorf("%s needs -tls-cert", s.named("tls-key"))
	case s.tls.ClientCA != "" && s.tls.Cert == "":
		return fmt.Errorf("%s needs -tls-cert and -tls-key", s.named("tls-client-ca"))
	}
	return nil
}

func (s *settings) checkLimits() error {
	_, err := s.share(portion{s.processes - 1, s.processes}, false)
	return err
}
