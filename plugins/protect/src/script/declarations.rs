//! The declaration file of a TypeScript source.

use oxc::allocator::{Allocator, Box, CloneIn};
use oxc::ast::ast::*;
use oxc::ast_visit::{VisitMut, walk_mut};
use oxc::codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc::isolated_declarations::{IsolatedDeclarations, IsolatedDeclarationsOptions};
use oxc::semantic::ScopeFlags;

/// Returns the declaration file's text, and whether some of its types could not be worked out without a type checker.
pub fn generate<'a>(allocator: &'a Allocator, program: &Program<'a>) -> (String, bool) {
    let mut declared =
        IsolatedDeclarations::new(allocator, IsolatedDeclarationsOptions { strip_internal: false }).build(program);
    fill_gaps(allocator, &mut declared.program);
    let plain = CodegenOptions {
        comments: CommentOptions::disabled(),
        ..CodegenOptions::default()
    };
    (
        Codegen::new().with_options(plain).build(&declared.program).code,
        !declared.diagnostics.is_empty(),
    )
}

/// Writes `any` where a declaration has no type, since a buyer's strict tsc would refuse the gap.
fn fill_gaps<'a>(allocator: &'a Allocator, declarations: &mut Program<'a>) {
    if let Ok(mut sample) = super::parse(allocator, "any.ts", "function f(): any {}", None)
        && let Some(Statement::FunctionDeclaration(function)) = sample.body.first_mut()
    {
        GapFiller {
            allocator,
            any: function.return_type.take(),
        }
        .visit_program(declarations);
    }
}

type Annotation<'a> = Option<Box<'a, TSTypeAnnotation<'a>>>;

struct GapFiller<'a> {
    allocator: &'a Allocator,
    any: Annotation<'a>,
}

impl<'a> GapFiller<'a> {
    /// An `unknown` with no place in the source was written by the generator, so it counts as a gap too.
    fn fill(&self, annotation: &mut Annotation<'a>) {
        if annotation.as_ref().is_none_or(
            |given| matches!(&given.type_annotation, TSType::TSUnknownKeyword(keyword) if keyword.span.is_empty()),
        ) {
            *annotation = self.any.clone_in(self.allocator);
        }
    }
}

impl<'a> VisitMut<'a> for GapFiller<'a> {
    fn visit_function(&mut self, function: &mut Function<'a>, flags: ScopeFlags) {
        if !flags.intersects(ScopeFlags::Constructor | ScopeFlags::SetAccessor) {
            self.fill(&mut function.return_type);
        }
        walk_mut::walk_function(self, function, flags);
    }

    fn visit_formal_parameter(&mut self, parameter: &mut FormalParameter<'a>) {
        self.fill(&mut parameter.type_annotation);
    }

    fn visit_variable_declarator(&mut self, variable: &mut VariableDeclarator<'a>) {
        if variable.init.is_none() {
            self.fill(&mut variable.type_annotation);
        }
    }

    fn visit_property_definition(&mut self, property: &mut PropertyDefinition<'a>) {
        if property.value.is_none()
            && !property.key.is_private_identifier()
            && property.accessibility != Some(TSAccessibility::Private)
        {
            self.fill(&mut property.type_annotation);
        }
    }
}
