"""The only code that starts or talks to Dask clusters, Ray, MLflow and Kubernetes."""
