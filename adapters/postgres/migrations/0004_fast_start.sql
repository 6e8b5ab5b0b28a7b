-- depends: 0003_billing_and_health

-- Set before a box's CPU limit is raised, and cleared after it has been lowered.
ALTER TABLE boxes ADD boost_millicores int, ADD boost_until timestamptz;
