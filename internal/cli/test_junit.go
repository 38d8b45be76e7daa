package cli

import (
	"encoding/xml"
	"fmt"
	"io"

	"github.com/nodegate/nodegate/internal/policytest"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string      `xml:"name,attr"`
	Class   string      `xml:"classname,attr"`
	File    string      `xml:"file,attr"`
	Line    int         `xml:"line,attr,omitempty"`
	Failure *junitFault `xml:"failure"`
	Error   *junitFault `xml:"error"`
}

type junitFault struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

func printJUnit(out io.Writer, report *policytest.Report) error {
	suite := junitSuite{Name: "nodegate test", Tests: len(report.Cases) + len(report.Errors), Failures: report.Failed, Errors: len(report.Errors)}
	for i := range report.Cases {
		result := &report.Cases[i]
		suite.Cases = append(suite.Cases, junitCase{Name: result.Name, Class: result.File, File: result.File, Line: result.Line})
		if !result.Passed {
			suite.Cases[i].Failure = &junitFault{Message: "the answer is not the expected one", Detail: describeFailure(result)}
		}
	}
	for _, fault := range report.Errors {
		suite.Cases = append(suite.Cases, junitCase{
			Name: placeOf(fault.File, fault.Line), Class: fault.File, File: fault.File, Line: fault.Line, Error: &junitFault{Message: fault.String()},
		})
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}
