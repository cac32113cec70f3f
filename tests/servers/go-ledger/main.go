// An MCP server on stdio. As with the official SDK, one goroutine reads stdin while others answer.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"sync"
)

type object = map[string]any

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments arguments
	}
}

var stdout sync.Mutex

func main() {
	// Most servers do this, and it makes an unedited Go runtime spin.
	running, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	go func() {
		defer stop()
		for stdin := json.NewDecoder(os.Stdin); ; {
			var next request
			if err := stdin.Decode(&next); err != nil {
				return
			}
			if next.ID != nil {
				go answer(next)
			}
		}
	}()
	<-running.Done()
}

func answer(asked request) {
	message := object{"jsonrpc": "2.0", "id": asked.ID}
	switch asked.Method {
	case "initialize":
		message["result"] = object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}}}
	case "tools/list":
		message["result"] = object{"tools": definitions()}
	case "tools/call":
		text, err := tools[asked.Params.Name].run(asked.Params.Arguments)
		if err != nil {
			text = err.Error()
		}
		message["result"] = object{"content": []object{{"type": "text", "text": text}}, "isError": err != nil}
	default:
		message["error"] = object{"code": -32601, "message": "no such method"}
	}
	stdout.Lock()
	defer stdout.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(message); err != nil {
		log.Fatal(err)
	}
}

func definitions() (listed []object) {
	for name, tool := range tools {
		hints := object{"readOnlyHint": tool.readOnly}
		listed = append(listed, object{"name": name, "inputSchema": object{"type": "object"}, "annotations": hints})
	}
	return listed
}
