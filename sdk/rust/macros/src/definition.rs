//! `#[tool]`, `#[prompt]` and `#[resource]`.

use std::collections::BTreeMap;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Token};

use crate::function::Function;

const COMMON: [&str; 4] = ["name", "title", "description", "icon"];
const HINTS: [(&str, &str); 3] = [
    ("destructive", "destructiveHint"),
    ("idempotent", "idempotentHint"),
    ("open_world", "openWorldHint"),
];

/// An attribute's options. A bare word is `true`, and a bare string is the `uri`.
struct Options(BTreeMap<String, TokenStream>);

impl Options {
    fn parse(tokens: TokenStream, own: &[&str]) -> syn::Result<Self> {
        let mut options = BTreeMap::new();
        for option in Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens)? {
            let (key, value) = match &option {
                Expr::Assign(assign) => (
                    assign.left.to_token_stream().to_string(),
                    assign.right.to_token_stream(),
                ),
                Expr::Lit(literal) => ("uri".into(), literal.to_token_stream()),
                word => (word.to_token_stream().to_string(), quote!(true)),
            };
            if !COMMON.iter().chain(own).any(|known| *known == key) {
                return Err(Error::new_spanned(
                    option,
                    format!(
                        "unknown option; the options are {}, {}",
                        own.join(", "),
                        COMMON.join(", ")
                    ),
                ));
            }
            options.insert(key, value);
        }
        Ok(Self(options))
    }

    fn or(&self, key: &str, default: impl ToTokens) -> TokenStream {
        self.0.get(key).cloned().unwrap_or_else(|| default.into_token_stream())
    }

    fn optional(&self, key: &str) -> TokenStream {
        self.0.get(key).map_or(quote!(None), |value| quote!(Some(#value)))
    }

    /// The name, and the members that every kind of definition has.
    fn common(&self, function: &Function) -> (TokenStream, TokenStream) {
        let name = self.or("name", &function.name);
        let description = self.or("description", &function.description);
        let title = self.optional("title");
        let icon = self.optional("icon");
        let described = quote!(sdk::describe(#name, &#description, #title, #icon));
        let described = match self.0.get("meta") {
            Some(meta) => quote!(sdk::with_meta(#described, #meta)),
            None => described,
        };
        (name, described)
    }
}

pub fn tool(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options = Options::parse(
        options,
        &[
            "read_only",
            "approval",
            "long_running",
            "meta",
            "strict",
            "destructive",
            "idempotent",
            "open_world",
            "input_schema",
            "when",
        ],
    )?;
    let function = Function::parse(item)?;
    let Function { call, output, .. } = &function;
    let (name, common) = options.common(&function);
    let read_only = options.or("read_only", false);
    let approval = options.or("approval", false);
    let long_running = options.or("long_running", false);
    let is_listed = options.or("when", true);
    let hints = HINTS
        .iter()
        .filter_map(|(key, hint)| options.0.get(*key).map(|value| quote!((#hint, #value))));
    let input = options.or("input_schema", quote!(::toolyard_sdk::input_schema::<__Arguments>()));
    let definition = quote! {
        sdk::Tool {
            name: #name,
            is_listed: || #is_listed,
            describe: || sdk::describe_tool(#common, #input, <#output as ::toolyard_sdk::Output>::schema(), &[("readOnlyHint", #read_only), #(#hints),*], &[("toolyard/approval", #approval), ("toolyard/long-running", #long_running)]),
            call: |json| {
                let arguments: __Arguments = sdk::parse_arguments(json)?;
                ::toolyard_sdk::Output::into_tool_output(#call)
            },
        }
    };
    Ok(function.define("Tool", options.0.contains_key("strict"), definition))
}

pub fn prompt(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options = Options::parse(options, &["complete"])?;
    let function = Function::parse(item)?;
    let call = &function.call;
    let (name, common) = options.common(&function);
    let complete = options.optional("complete");
    let definition = quote! {
        sdk::Prompt {
            name: #name,
            describe: || sdk::describe_prompt(#common, &::toolyard_sdk::input_schema::<__Arguments>()),
            complete: #complete,
            get: |json| {
                let arguments: __Arguments = sdk::parse_arguments(json)?;
                Ok(sdk::IntoMessages::into_messages(#call))
            },
        }
    };
    Ok(function.define("Prompt", false, definition))
}

pub fn resource(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options = Options::parse(options, &["uri", "mime_type", "complete", "meta"])?;
    let function = Function::parse(item)?;
    let uri = options.0.get("uri").ok_or_else(|| {
        Error::new(
            Span::call_site(),
            r#"give the URI or template: #[resource("notes://{name}")]"#,
        )
    })?;
    let call = &function.call;
    let (name, common) = options.common(&function);
    let mime_type = options.optional("mime_type");
    let meta = options
        .0
        .get("meta")
        .map_or(quote!(None), |meta| quote!(Some(|| #meta)));
    let complete = options.optional("complete");
    let definition = quote! {
        sdk::Resource {
            name: #name,
            uri: #uri,
            mime_type: #mime_type,
            describe: || #common,
            meta: #meta,
            complete: #complete,
            read: |json| {
                let arguments: __Arguments = sdk::parse_arguments(json)?;
                Ok(sdk::Contents::from(#call))
            },
        }
    };
    Ok(function.define("Resource", false, definition))
}
