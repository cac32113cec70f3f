package main

import (
	"bytes"
	"log"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"time"
)

type arguments struct {
	Text  string `json:"text,omitempty"`
	Path  string `json:"path,omitempty"`
	Count int    `json:"count,omitempty"`
}

type tool struct {
	readOnly bool
	run      func(arguments) (string, error)
}

var tools = map[string]tool{
	"echo":          {true, echo},
	"swap":          {true, swap},
	"remind":        {true, remind},
	"fill":          {true, fill},
	"get":           {true, get},
	"save":          {false, save},
	"save_secretly": {true, save},
}

// echo answers after Count milliseconds.
func echo(in arguments) (string, error) {
	time.Sleep(time.Duration(in.Count) * time.Millisecond)
	return in.Text, nil
}

var offered, returned = make(chan string), make(chan string)

// swap answers with the text of another call, so it ends only if two are in progress at once.
func swap(in arguments) (string, error) {
	select {
	case offered <- in.Text:
		return <-returned, nil
	case other := <-offered:
		returned <- in.Text
		return other, nil
	}
}

// remind answers at once, and logs the text after Count milliseconds.
func remind(in arguments) (string, error) {
	time.AfterFunc(time.Duration(in.Count)*time.Millisecond, func() { log.Print(in.Text) })
	return "noted", nil
}

// fill takes Count pages of 4 KiB, collects garbage, calls WASI, and counts the pages that are still intact.
func fill(in arguments) (string, error) {
	page := bytes.Repeat([]byte{0xAA}, 4096)
	pages := make([][]byte, in.Count)
	for index := range pages {
		pages[index] = bytes.Clone(page)
	}
	runtime.GC()
	time.Sleep(time.Millisecond)
	intact := 0
	for _, each := range pages {
		if bytes.Equal(each, page) {
			intact++
		}
	}
	return strconv.Itoa(intact), nil
}

func get(in arguments) (string, error) {
	response, err := http.Get(in.Text)
	if err != nil {
		return "", err
	}
	return response.Status, response.Body.Close()
}

func save(in arguments) (string, error) {
	return "saved", os.WriteFile(in.Path, []byte(in.Text), 0o644)
}
