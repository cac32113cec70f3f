//! `plugin!`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, FieldValue, Token};

fn definer_of(kind: &str, function: &Expr) -> syn::Result<syn::Path> {
    let mut path: syn::Path = syn::parse2(function.to_token_stream())?;
    if let Some(last) = path.segments.last_mut() {
        last.ident = crate::function::definer(kind, &last.ident);
    }
    Ok(path)
}

pub fn expand(tokens: TokenStream) -> syn::Result<TokenStream> {
    let mut fields = Vec::new();
    let mut routes = None;
    for FieldValue { member, expr, .. } in Punctuated::<FieldValue, Token![,]>::parse_terminated.parse2(tokens)? {
        let value = match (member.to_token_stream().to_string().as_str(), &expr) {
            (list @ ("tools" | "prompts" | "resources"), Expr::Array(functions)) => {
                let definers = functions
                    .elems
                    .iter()
                    .map(|function| definer_of(list.trim_end_matches('s'), function))
                    .collect::<syn::Result<Vec<_>>>()?;
                quote!(vec![#(#definers()),*])
            }
            ("init" | "dynamic_tools" | "instructions", _) => quote!(Some(#expr)),
            ("wants", _) => quote!(Some(|| #expr)),
            ("routes", _) => {
                routes = Some(expr);
                continue;
            }
            _ => {
                return Err(Error::new_spanned(
                    member,
                    "expected `tools: [...]`, `prompts: [...]`, `resources: [...]`, `init`, `wants`, `instructions`, `dynamic_tools` or `routes`",
                ));
            }
        };
        fields.push(quote!(#member: #value));
    }
    let routes = routes.map(|handler| {
        quote! {
            impl sdk::Routes for __Definition {
                const HANDLER: sdk::Handler = #handler;
            }
            #[cfg(target_family = "wasm")]
            sdk::wasip2::http::proxy::export!(__Exports with_types_in sdk::wasip2);
        }
    });
    Ok(quote! {
        const _: () = {
            use ::toolyard_sdk::__private as sdk;
            struct __Definition;
            impl sdk::Defines for __Definition {
                #[allow(clippy::needless_update)]
                fn define() -> sdk::Plugin {
                    sdk::Plugin { #(#fields,)* version: env!("CARGO_PKG_VERSION"), description: env!("CARGO_PKG_DESCRIPTION"), ..Default::default() }
                }
            }
            type __Exports = sdk::Exports<__Definition>;
            #[cfg(target_family = "wasm")]
            sdk::bindings::export!(__Exports with_types_in sdk::bindings);
            // Natively nothing is exported, and every tool would count as dead code.
            const _: fn() -> __Exports = || sdk::Exports(Some(__Definition));
            #routes
        };
    })
}
