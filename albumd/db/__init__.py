"""The SQLite index: schema, connections, migrations, decision journal and queries."""
