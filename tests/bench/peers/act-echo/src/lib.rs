//! Echo for ACT, on its bare interface: with no SDK in between, the figure is the host's own.

use exports::act::tools::tool_provider::{Answer, Event, Failure, Guest, Listing, Pairs, Part, Text, Tool};

// Components match by shape, so only the functions, fields and cases need ACT's names.
wit_bindgen::generate!({
    inline: "
        package act:tools@0.2.0;

        interface tool-provider {
            type pairs = list<tuple<string, list<u8>>>;
            variant text { plain(string), localized(list<tuple<string, string>>) }
            record failure { kind: string, message: text, metadata: pairs }
            record tool { name: string, description: text, parameters-schema: string, metadata: pairs }
            record listing { metadata: pairs, tools: list<tool> }
            record part { data: list<u8>, mime-type: option<string>, metadata: pairs }
            variant event { content(part), error(failure) }
            variant answer { immediate(list<event>), streaming(stream<event>) }

            list-tools: async func(metadata: pairs) -> result<listing, failure>;
            call-tool: async func(name: string, arguments: list<u8>, metadata: pairs) -> answer;
        }

        world echo { export tool-provider; }
    ",
});

#[derive(serde::Deserialize)]
struct Arguments<'a> {
    text: &'a str,
}

struct Echo;

impl Guest for Echo {
    async fn list_tools(_: Pairs) -> Result<Listing, Failure> {
        let tool = Tool {
            name: "echo-echo".into(),
            description: Text::Plain("Returns the text that it is given.".into()),
            parameters_schema: r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#
                .into(),
            metadata: Vec::new(),
        };
        Ok(Listing { metadata: Vec::new(), tools: vec![tool] })
    }

    async fn call_tool(_: String, arguments: Vec<u8>, _: Pairs) -> Answer {
        let Arguments { text } = minicbor_serde::from_slice(&arguments).expect("the benchmark sends a text");
        let part = Part { data: text.into(), mime_type: Some("text/plain".into()), metadata: Vec::new() };
        Answer::Immediate(vec![Event::Content(part)])
    }
}

export!(Echo);
