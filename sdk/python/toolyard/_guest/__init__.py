"""The parts that run only inside the component, where componentize-py supplies `wit_world`."""
