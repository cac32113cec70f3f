//! What a function's signature and doc comment say.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Pat, ReturnType, Type};

pub struct Function {
    /// The function, with the attributes taken off its parameters, where Rust allows none.
    item: ItemFn,
    pub name: String,
    pub description: String,
    fields: Vec<TokenStream>,
    /// The code that calls the function with the fields of `arguments`, passing on its error.
    pub call: TokenStream,
    /// The type of that call.
    pub output: TokenStream,
}

impl Function {
    pub fn parse(item: TokenStream) -> syn::Result<Self> {
        let mut item: ItemFn = syn::parse2(item)?;
        if item.sig.asyncness.is_some() || item.sig.generics.type_params().next().is_some() {
            return Err(Error::new_spanned(
                &item.sig,
                "write a plain function, neither async nor generic; the SDK's I/O blocks only this call",
            ));
        }
        let mut fields = Vec::new();
        let mut passed = Vec::new();
        for input in &mut item.sig.inputs {
            let FnArg::Typed(parameter) = input else {
                return Err(Error::new_spanned(input, "write a free function, with no `self`"));
            };
            let Pat::Ident(pattern) = &*parameter.pat else {
                return Err(Error::new_spanned(&parameter.pat, "give this parameter a plain name"));
            };
            let name = &pattern.ident;
            let attributes = std::mem::take(&mut parameter.attrs);
            let (owned, value) = match &*parameter.ty {
                Type::Reference(syn::TypeReference { elem, .. }) => (
                    quote!(<#elem as ::std::borrow::ToOwned>::Owned),
                    quote!(&arguments.#name),
                ),
                owned => (quote!(#owned), quote!(arguments.#name)),
            };
            fields.push(quote!(#(#attributes)* #name: #owned));
            passed.push(value);
        }
        let ident = &item.sig.ident;
        let call = quote!(#ident(#(#passed),*));
        let (call, output) = match &item.sig.output {
            ReturnType::Default => (call, quote!(())),
            ReturnType::Type(_, returned) if is_result(returned) => (
                quote!(#call?),
                quote!(<#returned as ::toolyard_sdk::__private::Fallible>::Ok),
            ),
            ReturnType::Type(_, returned) => (call, quote!(#returned)),
        };
        Ok(Self {
            name: ident.unraw().to_string(),
            description: doc_comment(&item),
            item,
            fields,
            call,
            output,
        })
    }

    /// The function, and beside it a hidden one that returns its definition.
    pub fn define(&self, kind: &str, is_strict: bool, definition: TokenStream) -> TokenStream {
        let Self { item, fields, .. } = self;
        let visibility = &item.vis;
        let strict = is_strict.then(|| quote!(#[serde(deny_unknown_fields)]));
        let definer = definer(kind, &item.sig.ident);
        let kind = format_ident!("{kind}");
        quote! {
            #[allow(clippy::too_many_arguments)]
            #item

            #[doc(hidden)]
            #visibility fn #definer() -> ::toolyard_sdk::__private::#kind {
                use ::toolyard_sdk::__private as sdk;
                #[derive(::toolyard_sdk::serde::Deserialize, ::toolyard_sdk::schemars::JsonSchema)]
                #[serde(crate = "::toolyard_sdk::serde")]
                #[schemars(crate = "::toolyard_sdk::schemars")]
                #strict
                struct __Arguments { #(#fields),* }
                #definition
            }
        }
    }
}

/// The hidden function's name, which is what the compiler shows if the attribute is missing.
pub fn definer(kind: &str, function: &Ident) -> Ident {
    format_ident!(
        "{}_as_a_{}",
        function.unraw(),
        kind.to_lowercase(),
        span = function.span()
    )
}

/// Goes by the type's name: serde can also serialise a `Result`, so no trait could tell the two uses apart.
fn is_result(returned: &Type) -> bool {
    matches!(returned, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "Result"))
}

/// The doc comment, with the lines of each paragraph joined.
fn doc_comment(item: &ItemFn) -> String {
    let mut text = String::new();
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        let Ok(syn::MetaNameValue {
            value: Expr::Lit(ExprLit {
                lit: Lit::Str(line), ..
            }),
            ..
        }) = attribute.meta.require_name_value()
        else {
            continue;
        };
        let line = line.value();
        let line = line.strip_prefix(' ').unwrap_or(&line);
        let goes_on = !text.is_empty()
            && !text.ends_with('\n')
            && !text.ends_with("```")
            && !line.is_empty()
            && !line.starts_with([' ', '-', '*', '|', '#', '`']);
        text.extend([if goes_on { " " } else { "\n" }, line]);
    }
    text.trim().to_owned()
}
