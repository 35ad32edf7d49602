#include "frontend/statement.h"

#include <algorithm>
#include <utility>

#include "frontend/limits.h"

namespace einforge::frontend {
namespace {

bool lists_only_names(const Node& target) {
  return std::ranges::all_of(target.children,
                             [](const Node& n) { return n.kind == NodeKind::Name; });
}

void parse_assignment(Parser& parser, Statement& statement) {
  statement.assignment = parser.token().span;
  if (parser.token().kind == TokenKind::Name && parser.token_after().text == "=") {
    statement.reducer = parser.take().text;
  } else if (parser.at("+=") || parser.at("*=") || parser.at(">=") || parser.at("<=") ||
             parser.at("&=") || parser.at("|=")) {
    statement.reducer = parser.token().text.substr(0, 1);
  } else if (!parser.at("=")) {
    parser.unexpected("'=', a reduction such as '+=!' or a scatter such as '+=.'");
  }
  const size_t end = statement.assignment.end = parser.take().span.end;
  if (parser.accept("!")) return;
  // In `o[P] =.5`, the point belongs to the number. In `o[ids[P]] =.5` it cannot.
  const bool joins_number = parser.token().text.starts_with('.') &&
                            parser.token().span.begin == end && !lists_only_names(statement.target);
  statement.is_scatter = parser.at(".") || joins_number;
  if (statement.is_scatter) parser.seek(parser.token().span.begin + 1);
}

Range parse_range(const Source& source, Parser& parser) {
  Range range{.axis = parser.name("an axis")};
  parser.expect("in");
  Node extent = parser.expression();
  if (extent.kind == NodeKind::Call && extent[0].kind == NodeKind::Name &&
      extent[0].text == "range") {
    const size_t count = extent.children.size() - 1;
    if (count < 1 || count > 2) {
      source.fail(extent.span, "write range(end) or range(begin, end); for a step, scale the axis");
    }
    range.is_range_call = true;
    for (size_t i = 1; i <= count; ++i) range.bounds.push_back(std::move(extent.children[i]));
    return range;
  }
  if (extent.kind == NodeKind::Name && parser.accept(":")) range.sample = parser.expression();
  range.bounds.push_back(std::move(extent));
  return range;
}

Statement parse_statement(const Source& source, Parser& parser) {
  Statement statement{.target = parser.subscript(parser.name("a statement, as in y[P] = x[P]"))};
  parse_assignment(parser, statement);
  statement.value = parser.expression();
  if (parser.at("where") && parser.token_after().text != "[") {
    do {
      parser.take();
      statement.ranges.push_back(parse_range(source, parser));
    } while (parser.at(","));
  }
  const bool next_begins = parser.token().starts_line && parser.token().kind == TokenKind::Name;
  if (!parser.at_end() && !parser.at(";") && !next_begins) {
    parser.unexpected("an operator, 'where', ';' or a new line");
  }
  return statement;
}

}  // namespace

std::vector<Statement> parse_statements(const Source& source) {
  Parser parser(source, source.whole(), LineBreaks::AreSpaces);
  std::vector<Statement> statements;
  while (!parser.at_end()) {
    if (parser.accept(";")) continue;
    if (statements.size() == kMaxStatements) {
      source.fail(parser.token().span, "the program has more than {} statements, the limit",
                  kMaxStatements);
    }
    statements.push_back(parse_statement(source, parser));
  }
  if (statements.empty()) source.fail({}, "the program has no statements");
  return statements;
}

}  // namespace einforge::frontend
