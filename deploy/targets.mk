.PHONY: image down servers test-k8s

image: install  ## Build the image of deploy/Dockerfile as IMAGE
	.venv/bin/python -m downwind.engines.kubernetes_image $(IMAGE)

down: install  ## Take the Kubernetes deployment down and keep its data; DELETE_DATA=1 deletes the data too
	.venv/bin/downwind down $(if $(NAMESPACE),--namespace $(NAMESPACE)) $(if $(filter 1,$(DELETE_DATA)),--delete-data)

servers:  ## Install the S3 server, PostgreSQL and Kubernetes programs that some tests start
	tests/cluster/install.sh

test-k8s: install  ## Run the demo in the pods of a private single-node Kubernetes (as root, on Debian 12)
	tests/cluster/install.sh node
	tests/cluster/isolate.sh .venv/bin/pytest -m k8s tests/cluster/test_node.py $(PYTEST_ARGS)
