//! The flags that choose which changes to deliver, shared by `decode` and `stream`.

use std::path::PathBuf;

use rowtide::change::{Filter, OnError, Op, Options, Patterns, Range};

use super::choice::Choice;
use super::{Failure, usage};

#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct FilterArgs {
    /// Only databases whose whole name matches. System databases are left out unless this matches them
    #[arg(long, value_name = "REGEX")]
    pub databases: Vec<String>,
    /// Only tables that match, as `table` or `db.table`
    #[arg(long, value_name = "REGEX")]
    pub tables: Vec<String>,
    /// Only columns that match, as `column`, `table.column` or `db.table.column`
    #[arg(long, value_name = "REGEX")]
    pub columns: Vec<String>,
    /// Leave out databases that match
    #[arg(long, value_name = "REGEX")]
    pub exclude_databases: Vec<String>,
    /// Leave out tables that match
    #[arg(long, value_name = "REGEX")]
    pub exclude_tables: Vec<String>,
    /// Leave out columns that match
    #[arg(long, value_name = "REGEX")]
    pub exclude_columns: Vec<String>,
}

fn compile(flag: &str, patterns: &[String]) -> Result<Patterns, Failure> {
    if patterns.iter().any(|pattern| pattern.trim().is_empty()) {
        return Err(usage(format!("--{flag} is empty, and so matches nothing; is a shell variable not set?")));
    }
    Patterns::new(patterns).map_err(|error| {
        let reason = error.to_string();
        let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
        usage(format!("--{flag} takes a regular expression, such as `shop_.*`, but in {patterns:?}: {reason}"))
    })
}

impl FilterArgs {
    pub fn filter(&self) -> Result<Filter, Failure> {
        Ok(Filter {
            databases: compile("databases", &self.databases)?,
            exclude_databases: compile("exclude-databases", &self.exclude_databases)?,
            tables: compile("tables", &self.tables)?,
            exclude_tables: compile("exclude-tables", &self.exclude_tables)?,
            columns: compile("columns", &self.columns)?,
            exclude_columns: compile("exclude-columns", &self.exclude_columns)?,
            ..Filter::default()
        })
    }
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pub filter: FilterArgs,
    /// Operations to leave out, such as `t,ddl`
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, hide_possible_values = true)]
    #[arg(value_parser = Op::parser())]
    pub skip_ops: Vec<Op>,
    /// The tables as they stood where reading starts: a mysqldump, or SHOW CREATE TABLE output
    #[arg(long, value_name = "DUMP.sql", help_heading = "Schema")]
    pub schema: Option<PathBuf>,
    /// For rows that contradict the known schema. `warn` prints them without it; `skip` leaves them out
    #[arg(long, value_name = "ACTION", default_value = "fail", ignore_case = true, help_heading = "Problems")]
    #[arg(value_parser = OnError::parser())]
    pub on_schema_mismatch: OnError,
    /// For a data change logged as a statement, or an event that cannot be decoded
    #[arg(long, value_name = "ACTION", default_value = "fail", ignore_case = true, help_heading = "Problems")]
    #[arg(value_parser = OnError::parser())]
    pub on_bad_event: OnError,
    /// Tables whose changes may be logged as statements, since no trigger, view or function leads from them to a
    /// captured table
    #[arg(long, value_name = "REGEX", help_heading = "Problems")]
    pub ignore_statements_on: Vec<String>,
    /// Go on after DDL that cannot be read, with its table's schema unknown
    #[arg(long, help_heading = "Problems")]
    pub skip_unparseable_ddl: bool,
}

impl Selection {
    pub fn options(&self, range: Range) -> Result<Options, Failure> {
        let ignore_statements_on = compile("ignore-statements-on", &self.ignore_statements_on)?;
        let mut options = Options::default();
        options.filter = Filter { ignore_statements_on, ..self.filter.filter()? };
        options.range = range;
        options.skip_ops = self.skip_ops.iter().copied().collect();
        options.on_bad_event = self.on_bad_event;
        options.on_schema_mismatch = self.on_schema_mismatch;
        options.skip_unparseable_ddl = self.skip_unparseable_ddl;
        Ok(options)
    }
}
