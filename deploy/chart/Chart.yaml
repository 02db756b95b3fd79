apiVersion: v2
name: downwind
description: A Downwind study on Dask, Ray, MLflow and S3
type: application
version: 0.1.0
kubeVersion: ">=1.28.0-0"
