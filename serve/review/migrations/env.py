"""Alembic runs this with the connection that `database` hands it."""

from alembic import context

from hatesift.serve.review.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
